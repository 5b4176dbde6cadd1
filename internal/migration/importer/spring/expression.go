package spring

import (
	"fmt"
	"regexp"
	"strings"
)

var profileToken = regexp.MustCompile(`[()&|!]|[^()&|!,\s]+`)

// expression is the tokens of a condition on profiles, such as "prod & (eu | !us)".
type expression []string

func parseExpression(text string) (expression, error) {
	if len(text) > maxKeyLength {
		return nil, fmt.Errorf("a profile expression is over %d bytes long", maxKeyLength)
	}
	tokens := profileToken.FindAllString(text, -1)
	parser := profileParser{tokens: tokens, active: func(string) bool { return false }}
	if parser.expression(); parser.broken || len(parser.tokens) > 0 {
		return nil, fmt.Errorf("%q is not a profile expression", Printable(text))
	}
	return tokens, nil
}

func (e expression) holds(active func(profile string) bool) bool {
	return (&profileParser{tokens: e, active: active}).expression()
}

type profileParser struct {
	tokens []string
	active func(profile string) bool
	broken bool
}

func (p *profileParser) take(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

// expression takes a run of & or a run of |. Spring mixes them only with parentheses.
func (p *profileParser) expression() bool {
	holds := p.operand()
	if len(p.tokens) > 0 && p.tokens[0] == "&" {
		for p.take("&") {
			holds = p.operand() && holds
		}
		return holds
	}
	for p.take("|") {
		holds = p.operand() || holds
	}
	return holds
}

func (p *profileParser) operand() bool {
	switch {
	case p.take("!"):
		return !p.operand()
	case p.take("("):
		holds := p.expression()
		p.broken = !p.take(")") || p.broken
		return holds
	case len(p.tokens) == 0 || strings.ContainsAny(p.tokens[0], "&|)"):
		p.broken = true
		return false
	}
	name := p.tokens[0]
	p.tokens = p.tokens[1:]
	return p.active(name)
}
