//go:build interop

package guides

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^(<!-- at once -->\n)?```(\\w+)\n(.*?)^```$")
	fileName  = regexp.MustCompile(`^# (\S+\.\w+)\n`)
	exitsWith = regexp.MustCompile(`# exits with (\d+)$`)
	timeSpan  = regexp.MustCompile(`\b(\d+(ms|s|m|h))+\b`)
)

// follow does what a page tells its reader to do.
func (s *shell) follow(page string) {
	s.t.Helper()
	checks := 0
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		switch atOnce, language, text := block[1] != "", block[2], block[3]; language {
		case "sh":
			if output, code := s.run(text); code != 0 {
				s.t.Fatalf("exit code %d from:\n%s\n%s", code, text, output)
			}
		case "console":
			for _, exchange := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, want, _ := strings.Cut(exchange, "\n")
				if atOnce {
					harness.Must(s.t, s.prints(command, want))
				} else {
					harness.Eventually(s.t, func() error { return s.prints(command, want) })
				}
				checks++
			}
		case "yaml":
			name := fileName.FindStringSubmatch(text)
			if name == nil {
				s.t.Fatalf("this example names no file, so nothing checks it:\n%s", text)
			}
			s.save(name[1], text)
		}
	}
	if checks == 0 {
		s.t.Fatalf("the page shows no command with its output")
	}
}

// prints returns nil if a command ends as the page says.
func (s *shell) prints(command, want string) error {
	wantCode := 0
	if match := exitsWith.FindStringSubmatch(command); match != nil {
		wantCode, _ = strconv.Atoi(match[1]) // it is all digits
	}
	output, code := s.run(command)
	if want = s.withFreePorts(want); code != wantCode || !outputPattern(want).MatchString(squeeze(output)) {
		return fmt.Errorf("$ %s\nexited with %d, and printed:\n%s\nthe page says %d, and:\n%s", command, code, output, wantCode, want)
	}
	return nil
}

func outputPattern(want string) *regexp.Regexp {
	var parts []string
	for part := range strings.SplitSeq(squeeze(want), "...") {
		parts = append(parts, timeSpan.ReplaceAllLiteralString(regexp.QuoteMeta(strings.TrimSpace(part)), timeSpan.String()))
	}
	return regexp.MustCompile("^" + strings.Join(parts, ".*") + "$")
}

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }
