package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

const instanceHelp = "An instance is named by APP/ID, or by its id, its address and port, or its host where that fits only one."

// findInstance returns the one live instance that a name fits or, with none, the last that it did.
func (r *remote) findInstance(ctx context.Context, name string) (registry.Key, error) {
	found, err := get[admin.Found](ctx, r, "find", url.Values{"name": {name}})
	switch {
	case err != nil:
		return registry.Key{}, err
	case len(found.Instances) == 0 && found.Service+found.App != "":
		return registry.Key{}, exitError{exitUsage, fmt.Errorf("%s is a service or an app; name one of its instances, from: rollcall instances %[1]s", name)}
	}
	return onlyOne(name, found)
}

// findGroup returns the query for the instances of a service or, failing that, an app.
func (r *remote) findGroup(ctx context.Context, name string) (url.Values, error) {
	found, err := get[admin.Found](ctx, r, "find", url.Values{"name": {name}})
	switch {
	case err != nil:
		return nil, err
	case found.Service != "":
		return url.Values{"service": {name}}, nil
	case found.App != "":
		return url.Values{"app": {name}}, nil
	}
	return nil, jsonapi.NotFound("no service or app is named %q", name)
}

func onlyOne(name string, found admin.Found) (registry.Key, error) {
	keys := found.Instances
	switch {
	case len(keys) == 1:
		return keys[0], nil
	case len(keys) == 0 && len(found.Ended) > 0:
		return found.Ended[0], nil
	case len(keys) == 0:
		return registry.Key{}, jsonapi.NotFound("nothing registered is named %q; look for it with: rollcall instances --search TEXT", name)
	}
	var names []string
	for _, key := range keys[:min(len(keys), 5)] {
		names = append(names, key.String())
	}
	return registry.Key{}, exitError{exitUsage, fmt.Errorf("%q fits %d instances; name one, such as %s", name, len(keys), strings.Join(names, " or "))}
}

// completeNames offers the server's names to the shell, or nothing if it cannot be asked.
func (r *remote) completeNames(services, instances bool) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		if len(args) > 0 || r.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
		defer cancel()
		app, _, _ := strings.Cut(typed, "/")
		query := admin.Longest(url.Values{"search": {app}})
		offer := func(name string) {
			// Shells differ in what they quote, so a name that any of them might interpret is not offered.
			if strings.HasPrefix(name, typed) && printable(name) == name && !strings.ContainsAny(name, " `$\\'\"!&|;<>(){}[]*?#~") {
				offers = append(offers, name)
			}
		}
		if services {
			page, _ := get[admin.Services](ctx, r, "services", query)
			for _, service := range page.Services {
				offer(service.Name)
			}
		}
		if instances {
			page, _ := get[admin.Instances](ctx, r, "instances", query)
			for _, instance := range page.Instances {
				offer(instance.String())
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}
