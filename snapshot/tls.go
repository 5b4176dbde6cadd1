package snapshot

import (
	"strings"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// As a client, Envoy otherwise stops at TLS 1.2.
var upToTLS13 = &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3}

// upstreamTLS checks each certificate against the name sent in SNI: the policy's, else the endpoint's hostname.
func upstreamTLS(settings policy.UpstreamTLS) *corev3.TransportSocket {
	common := commonTLS(settings.CertFile, settings.KeyFile, settings.CAFile)
	common.TlsParams = upToTLS13
	return tlsSocket(&tlsv3.UpstreamTlsContext{
		CommonTlsContext:     common,
		Sni:                  settings.ServerName,
		AutoHostSni:          settings.ServerName == "",
		AutoSniSanValidation: true,
		// Instances have different names, so one's session must not be offered to another.
		MaxSessionKeys: count(0),
	})
}

// trustingNobody fails every handshake, and needs no file on the proxy's machine.
var trustingNobody = sync.OnceValue(func() *corev3.TransportSocket {
	return tlsSocket(&tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsParams: upToTLS13,
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{VerifyCertificateHash: []string{strings.Repeat("0", 64)}},
		},
	}})
})

func commonTLS(certFile, keyFile, caFile string) *tlsv3.CommonTlsContext {
	common := &tlsv3.CommonTlsContext{}
	if certFile != "" {
		common.TlsCertificates = []*tlsv3.TlsCertificate{{CertificateChain: file(certFile), PrivateKey: file(keyFile)}}
	}
	if caFile != "" {
		common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: file(caFile)},
		}
	}
	return common
}

func tlsSocket(context proto.Message) *corev3.TransportSocket {
	return &corev3.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(context)}}
}
