package bootstrap

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
	"text/template"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// The bootstrap is a template rather than a marshalled message so that it can have comments: people edit it.
//
//go:embed envoy.yaml.tmpl
var envoyTemplate string

func renderEnvoy(options Options, servers []server) ([]byte, error) {
	options.Listen = cmp.Or(options.Listen, snapshot.DefaultListen(options.Role))
	options.AdminPort = cmp.Or(options.AdminPort, DefaultAdminPort)
	options.Services = slices.Clone(options.Services)
	for i, name := range options.Services {
		options.Services[i] = strings.ToLower(name)
	}
	root := template.New("envoy")
	root.Funcs(template.FuncMap{
		"quote": func(value any) (string, error) {
			text, err := json.Marshal(value)
			return string(text), err
		},
		"include": func(name string, data any, indent int) (string, error) {
			var text strings.Builder
			err := root.ExecuteTemplate(&text, name, data)
			margin := strings.Repeat(" ", indent)
			return margin + strings.ReplaceAll(text.String(), "\n", "\n"+margin), err
		},
	})
	var out bytes.Buffer
	err := template.Must(root.Parse(envoyTemplate)).Execute(&out, struct {
		Options
		Hosts           []server
		EDSOnly, AllIPs bool
		XDSCluster      string
	}{
		Options:    options,
		Hosts:      servers,
		EDSOnly:    options.Role == EDSOnly,
		AllIPs:     !slices.ContainsFunc(servers, func(s server) bool { return s.Host.Name != "" }),
		XDSCluster: snapshot.XDSCluster,
	})
	return out.Bytes(), err
}
