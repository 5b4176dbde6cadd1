package bootstrap

import (
	"encoding/json"
	"errors"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
)

// Node returns the node that an Envoy or a gRPC client would announce, given its bootstrap file.
func Node(file []byte) (*corev3.Node, error) {
	var parts struct {
		Node        map[string]any
		GRPCServers []any `yaml:"xds_servers"`
	}
	if err := yaml.Unmarshal(file, &parts); err != nil {
		return nil, err
	}
	if parts.Node == nil && parts.GRPCServers == nil {
		return nil, errors.New("it has no node")
	}
	node := &corev3.Node{}
	if parts.Node != nil {
		text, err := json.Marshal(parts.Node)
		if err == nil {
			err = protojson.Unmarshal(text, node)
		}
		if err != nil {
			return nil, fmt.Errorf("node: %w", err)
		}
	}
	if parts.GRPCServers != nil {
		node.UserAgentName = "gRPC"
	}
	return node, nil
}
