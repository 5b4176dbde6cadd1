package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/render"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

type renderOptions struct {
	sources       config.Sources
	node          bootstrap.Options
	bootstrapFile string
	eurekaURL     string
	connection    connection
	types         []string
}

func newRenderCommand() *cobra.Command {
	var options renderOptions
	command := &cobra.Command{
		Use:   "render",
		Short: "Print the xDS resources that a node would receive",
		Long: "Render applies the configuration that you give it, which need not be in force, to a node described by flags\n" +
			"or by its bootstrap file. Without --server there are no instances, and only the policy's services appear.",
		Example: "  rollcall render --config rollcall.yaml --role gateway --name edge --type routes\n" +
			"  rollcall render --server http://127.0.0.1:8761 --bootstrap envoy.yaml --type endpoints",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			resources, err := options.render(command.Context())
			if err != nil {
				return err
			}
			return snapshot.WriteYAML(command.OutOrStdout(), resources)
		},
	}
	flags := command.Flags()
	options.sources.AddConfigFlag(flags)
	options.sources.AddSettingFlags(flags, "policy-dir", "service-names")
	addNodeFlags(flags, &options.node)
	flags.StringVar(&options.bootstrapFile, "bootstrap", "", "take the node from this Envoy or gRPC bootstrap file")
	flags.StringVar(&options.eurekaURL, "server", "", "take the instances from the Rollcall or Eureka server at this URL")
	options.connection.addFlags(flags)
	flags.StringSliceVar(&options.types, "type", resourceTypeNames[:], "the kinds of resource to print")
	for _, name := range []string{"role", "name", "zone", "listen", "on-demand", "views"} {
		command.MarkFlagsMutuallyExclusive("bootstrap", name)
	}
	return command
}

var resourceTypeNames = [snapshot.TypeCount]string{
	snapshot.Clusters: "clusters", snapshot.Endpoints: "endpoints", snapshot.Listeners: "listeners", snapshot.Routes: "routes", snapshot.Secrets: "secrets",
}

func (o *renderOptions) render(ctx context.Context) ([]*snapshot.Resource, error) {
	for _, name := range o.types {
		if !slices.Contains(resourceTypeNames[:], name) {
			return nil, exitError{exitUsage, fmt.Errorf("--type %q is not one of %s", name, strings.Join(resourceTypeNames[:], ", "))}
		}
	}
	node, err := o.readNode()
	if err != nil {
		return nil, err
	}
	loader, err := o.sources.Load()
	if err != nil {
		return nil, err
	}
	list, err := o.fetchInstances(ctx)
	if err != nil {
		return nil, err
	}
	resources, err := render.Resources(loader.Current(), list.Instances, node, o.node)
	return slices.DeleteFunc(resources, func(r *snapshot.Resource) bool { return !slices.Contains(o.types, resourceTypeNames[r.Type]) }), err
}

func (o *renderOptions) readNode() (*corev3.Node, error) {
	if o.bootstrapFile == "" {
		options := o.node
		if strings.EqualFold(options.Role, snapshot.Proxyless) {
			options.Services = nil // they are its targets, and no part of its node
		}
		text, err := bootstrap.Render(options)
		if err != nil {
			return nil, exitError{exitUsage, err}
		}
		return bootstrap.Node(text)
	}
	text, err := os.ReadFile(o.bootstrapFile)
	if err != nil {
		return nil, err
	}
	node, err := bootstrap.Node(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.bootstrapFile, err)
	}
	return node, nil
}

func (o *renderOptions) fetchInstances(ctx context.Context) (list codec.List, err error) {
	if o.eurekaURL == "" {
		return list, nil
	}
	transport, err := o.connection.transport()
	if err != nil {
		return list, exitError{exitUsage, err}
	}
	servers, err := client.NewAll(withSchemes(o.eurekaURL), transport)
	if err != nil {
		return list, exitError{exitUsage, err}
	}
	if list, err = fetchList(ctx, servers[0]); err != nil {
		err = fmt.Errorf("fetch instances from %s: %w", servers[0], err)
	}
	return list, err
}
