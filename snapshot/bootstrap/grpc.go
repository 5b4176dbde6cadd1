package bootstrap

import (
	"encoding/json"
	"path"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

type grpcBootstrap struct {
	Servers   []grpcServer            `json:"xds_servers"`
	Node      grpcNode                `json:"node"`
	Providers map[string]grpcProvider `json:"certificate_providers,omitempty"`
}

type grpcProvider struct {
	Plugin string `json:"plugin_name"`
	Config struct {
		grpcTLS
		Refresh string `json:"refresh_interval"`
	} `json:"config"`
}

type grpcServer struct {
	URI         string            `json:"server_uri"`
	Credentials []grpcCredentials `json:"channel_creds"`
	Features    []string          `json:"server_features"`
}

type grpcCredentials struct {
	Type  string  `json:"type"`
	Files grpcTLS `json:"config,omitzero"`
}

type grpcTLS struct {
	CAFile   string `json:"ca_certificate_file,omitempty"`
	CertFile string `json:"certificate_file,omitempty"`
	KeyFile  string `json:"private_key_file,omitempty"`
}

type grpcNode struct {
	ID       string            `json:"id"`
	Cluster  string            `json:"cluster"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Locality struct {
		Zone string `json:"zone"`
	} `json:"locality,omitzero"`
}

func renderGRPC(options Options, servers []server) ([]byte, error) {
	credentials := grpcCredentials{Type: "insecure"}
	if options.CAFile != "" {
		credentials = grpcCredentials{Type: "tls", Files: grpcTLS{options.CAFile, options.CertFile, options.KeyFile}}
	}
	file := grpcBootstrap{Node: grpcNode{ID: options.ID, Cluster: options.Name}}
	file.Node.Locality.Zone = options.Zone
	if dir := options.IdentityDir; dir != "" {
		provider := grpcProvider{Plugin: "file_watcher"}
		provider.Config.grpcTLS = grpcTLS{path.Join(dir, workload.RootsFile), path.Join(dir, workload.CertificateFile), path.Join(dir, workload.KeyFile)}
		provider.Config.Refresh = "10s" // each step of a root's rotation waits a little longer than this
		file.Providers = map[string]grpcProvider{snapshot.CertificateProvider: provider}
		file.Node.Metadata = map[string]string{snapshot.IdentityDirKey: dir}
	}
	for _, s := range servers {
		file.Servers = append(file.Servers, grpcServer{
			URI:         s.Host.WithPort(s.Port),
			Credentials: []grpcCredentials{credentials},
			Features:    []string{"xds_v3"},
		})
	}
	text, err := json.MarshalIndent(file, "", "  ")
	return append(text, '\n'), err
}
