package snapshot

import (
	"path"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Secret returns one of a gateway's secrets, or nil. They hold only the names of files on the gateway's machine:
// Envoy reads the files that a listener names once, but watches those that a secret names.
func (p *Proxy) Secret(name string) *Resource {
	if p.gateway == nil || p.gateway.TLS == nil {
		return nil
	}
	for _, secret := range []*tlsv3.Secret{certificateSecret(p.gateway.TLS), clientCASecret(p.gateway.TLS)} {
		if secret != nil && secret.Name == name {
			return newResource(Secrets, name, secret)
		}
	}
	return nil
}

// certificateSecret is named after its files, as is clientCASecret, so that a listener never gets another's.
func certificateSecret(files *policy.ListenerTLS) *tlsv3.Secret {
	certificate := &tlsv3.TlsCertificate{CertificateChain: file(files.CertFile), PrivateKey: file(files.KeyFile)}
	// A secret can name one directory. With none, Envoy watches each file's, but only for renames.
	if path.Dir(files.CertFile) == path.Dir(files.KeyFile) {
		certificate.WatchedDirectory = directoryOf(files.CertFile)
	}
	return &tlsv3.Secret{
		Name: "certificate/" + digest([]byte(files.CertFile+"\n"+files.KeyFile)),
		Type: &tlsv3.Secret_TlsCertificate{TlsCertificate: certificate},
	}
}

func clientCASecret(files *policy.ListenerTLS) *tlsv3.Secret {
	if files.ClientCAFile == "" {
		return nil
	}
	return &tlsv3.Secret{
		Name: "client-ca/" + digest([]byte(files.ClientCAFile)),
		Type: &tlsv3.Secret_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			TrustedCa: file(files.ClientCAFile), WatchedDirectory: directoryOf(files.ClientCAFile),
		}},
	}
}

func directoryOf(file string) *corev3.WatchedDirectory {
	return &corev3.WatchedDirectory{Path: path.Dir(file), WatchModify: true}
}

// tlsChains makes a chain serve TLS from the gateway's secrets, and adds a chain that no connection matches.
// That one names the same files directly, so that Envoy rejects the listener and keeps the previous one if it cannot
// load them. It would accept a listener whose secret is bad, and then fail every handshake.
func (p *Proxy) tlsChains(chain filterChain, files *policy.ListenerTLS) []filterChain {
	fetch := func(secret *tlsv3.Secret) *tlsv3.SdsSecretConfig {
		chain.needs = append(chain.needs, Ref{Secrets, secret.Name})
		return &tlsv3.SdsSecretConfig{Name: secret.Name, SdsConfig: p.class.Discovery.source()}
	}
	common := &tlsv3.CommonTlsContext{
		AlpnProtocols:                  []string{"h2", "http/1.1"},
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{fetch(certificateSecret(files))},
	}
	clientCA := clientCASecret(files)
	if clientCA != nil {
		common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContextSdsSecretConfig{ValidationContextSdsSecretConfig: fetch(clientCA)}
	}
	socket := func(common *tlsv3.CommonTlsContext) *corev3.TransportSocket {
		return tlsSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: common, RequireClientCertificate: wrapperspb.Bool(clientCA != nil)})
	}
	chain.TransportSocket = socket(common)
	return []filterChain{chain, {FilterChain: &listenerv3.FilterChain{
		Name:             "check-files",
		FilterChainMatch: &listenerv3.FilterChainMatch{TransportProtocol: "none"},
		TransportSocket:  socket(commonTLS(files.CertFile, files.KeyFile, files.ClientCAFile)),
	}}}
}
