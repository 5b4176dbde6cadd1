// Package importer turns Spring configuration into Rollcall's, and accounts for every key that concerns it.
package importer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

// Kinds of application.
const (
	Server = "server"
	Caller = "caller"
)

// Options say what the files cannot.
type Options struct {
	spring.Options
	// Kind is Server or Caller, or empty to go by the keys.
	Kind string
	// RetryWrites allows policy that sends a POST again.
	RetryWrites bool
}

// Result is a config file. It ends with comments on the keys that were left.
type Result struct {
	YAML          []byte
	Carried, Left int
}

type importer struct {
	Options
	env *spring.Environment

	keys []*key
	// inForce holds the key that wins each slot.
	inForce  map[slot]*key
	services []string
	// feignClients holds, for each Feign client that has any configuration, one key of it.
	feignClients map[string]*key
	// unrelated counts the keys in force that have nothing to do with discovery or balancing.
	unrelated       int
	hasEurekaClient bool

	settings []*setting
	byPath   map[string]*setting
	remarks  []string
}

// Import reads the files of one application.
func Import(files []spring.File, options Options) (Result, error) {
	env, err := spring.Load(files, options.Options)
	if err != nil {
		return Result{}, err
	}
	if key, found := env.Disputed(concernsRollcall); found {
		return Result{}, fmt.Errorf("the value of %s depends on the release, because Spring Boot 2.4 changed how files rank; name it with --spring-cloud", key)
	}
	im := &importer{Options: options, env: env, inForce: map[slot]*key{}, feignClients: map[string]*key{}, byPath: map[string]*setting{}}
	im.index()
	im.hasEurekaClient = im.under(general, "eureka.client.") != nil
	if im.Kind == "" {
		im.Kind = im.kindByKeys()
	}
	if im.Kind == Server {
		im.server()
	}
	for _, service := range append([]string{everyService}, im.services...) {
		// Of two that give one setting, the later wins, as it does in the caller.
		im.httpClient(service)
		im.ribbon(service)
		im.loadBalancer(service)
		im.feign(service)
		im.staticInstances(service)
	}
	im.gateway()
	im.retries()
	im.defaultBalancing()
	body, err := im.validYAML()
	if err != nil {
		return Result{}, err
	}
	result := im.report(body)
	if len(result.YAML) > config.MaxFileSize {
		return Result{}, fmt.Errorf("the result is over the %d MiB that a config file may be; import fewer files at once", config.MaxFileSize>>20)
	}
	return result, nil
}

// validYAML leaves out what the policy's own rules refuse, and gives their message as the reason.
func (im *importer) validYAML() ([]byte, error) {
	for {
		body, err := im.render()
		if err != nil {
			return nil, err
		}
		var file config.File
		if _, problems := strict.Decode("the result", body, &file); problems != nil {
			return nil, config.Problems(problems)
		}
		problems := file.Validate()
		if len(problems) == 0 {
			return body, nil
		}
		for _, problem := range problems {
			refused := im.settingAt(problem.Path)
			if refused == nil {
				return nil, errors.New("the result is not valid: " + problem.String())
			}
			// A message that starts with a quotation starts with the value.
			message := problem.Message[strings.LastIndex(problem.Message, `" must`)+1:]
			refused.from[0].leave("Rollcall's " + refused.name() + " " + strings.TrimSpace(message))
		}
	}
}
