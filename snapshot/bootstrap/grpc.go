package bootstrap

import "encoding/json"

type grpcBootstrap struct {
	Servers []grpcServer `json:"xds_servers"`
	Node    grpcNode     `json:"node"`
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
	ID       string `json:"id"`
	Cluster  string `json:"cluster"`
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
