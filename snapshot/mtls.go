package snapshot

import (
	"path"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// This file has callers reach the instances that have an inbound sidecar by mutual TLS.

const (
	certificateSecretName = "identity/certificate"
	rootsSecretName       = "identity/roots"
	// identityCluster has no endpoints. It keeps the secrets loaded, so that the first cluster to need them is ready
	// as soon as its endpoints are.
	identityCluster = "Identity"
	// CertificateProvider is the name under which a gRPC bootstrap lists its identity's files.
	CertificateProvider = "rollcall"

	mutualKey = "mutual"
)

var (
	identitySecrets = []Ref{{Secrets, certificateSecretName}, {Secrets, rootsSecretName}}
	mutualMatch     = stringStruct(mutualKey, "true")
	// overMutualTLS matches the socket for secure endpoints too. A cluster that predates its service's first inbound
	// sidecar therefore fails the handshake and retries, where it would have sent plain text.
	overMutualTLS = &structpb.Struct{Fields: map[string]*structpb.Value{
		mutualKey: mutualMatch.Fields[mutualKey], transportKey: overTLS.Fields[transportKey],
	}}
)

// IdentitiesOf is the value of Traits.Identities for some apps.
func IdentitiesOf(trustDomain string, apps []string) string {
	ids := make([]string, len(apps))
	for i, app := range apps {
		ids[i] = workload.SPIFFEID(trustDomain, app)
	}
	slices.Sort(ids)
	return strings.Join(slices.Compact(ids), " ")
}

// UsesMutualTLS reports whether a class calls the service's inbound sidecars. gRPC cannot mix them with plain
// instances, so it waits until the service is strict.
func (s Service) UsesMutualTLS(class Class) bool {
	return class.Identified && s.Identities != "" && (class.Role != Proxyless || s.Policy.IsStrict())
}

func (s Service) identityMatchers() (matchers []*matcherv3.StringMatcher) {
	for id := range strings.SplitSeq(s.Identities, " ") {
		matchers = append(matchers, exactly(id))
	}
	return matchers
}

// mutualTLSMatch accepts only the apps that serve the service.
func (s Service) mutualTLSMatch(discovery Discovery) *clusterv3.Cluster_TransportSocketMatch {
	return &clusterv3.Cluster_TransportSocketMatch{Name: mutualKey, Match: mutualMatch, TransportSocket: mutualTLS(discovery, s.identityMatchers())}
}

func mutualTLS(discovery Discovery, peers []*matcherv3.StringMatcher) *corev3.TransportSocket {
	common := identityTLS(discovery, peers)
	common.TlsParams = upToTLS13
	// A resumed session skips the check of the certificate.
	return tlsSocket(&tlsv3.UpstreamTlsContext{CommonTlsContext: common, MaxSessionKeys: count(0)})
}

// noPeer is a name that no certificate has. With no name at all, Envoy would accept every peer.
var noPeer = exactly("rollcall:nobody")

// identityTLS presents the proxy's certificate, and accepts peers whose SPIFFE ID matches.
func identityTLS(discovery Discovery, peers []*matcherv3.StringMatcher) *tlsv3.CommonTlsContext {
	if len(peers) == 0 {
		peers = append(peers, noPeer)
	}
	names := &tlsv3.CertificateValidationContext{}
	for _, peer := range peers {
		names.MatchTypedSubjectAltNames = append(names.MatchTypedSubjectAltNames,
			&tlsv3.SubjectAltNameMatcher{SanType: tlsv3.SubjectAltNameMatcher_URI, Matcher: peer})
	}
	return &tlsv3.CommonTlsContext{
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{{Name: certificateSecretName, SdsConfig: discovery.source()}},
		ValidationContextType: &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext:         names,
				ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: rootsSecretName, SdsConfig: discovery.source()},
			},
		},
	}
}

func (s Service) proxylessMutualTLS() *corev3.TransportSocket {
	provider := &tlsv3.CertificateProviderPluginInstance{InstanceName: CertificateProvider}
	return tlsSocket(&tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsCertificateProviderInstance: provider,
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			CaCertificateProviderInstance: provider,
			MatchSubjectAltNames:          s.identityMatchers(), //nolint:staticcheck // gRPC for Go ignores its successor, and would check no name
		}},
	}})
}

// identityResources holds only the names of files, which Envoy reads again whenever the directory's link is replaced.
func (l Local) identityResources(discovery Discovery) []*Resource {
	watched := &corev3.WatchedDirectory{Path: l.IdentityDir}
	in := func(name string) *corev3.DataSource { return file(path.Join(l.IdentityDir, name)) }
	return []*Resource{
		newResource(Secrets, certificateSecretName, &tlsv3.Secret{Name: certificateSecretName, Type: &tlsv3.Secret_TlsCertificate{
			TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: in(workload.CertificateFile), PrivateKey: in(workload.KeyFile), WatchedDirectory: watched},
		}}),
		newResource(Secrets, rootsSecretName, &tlsv3.Secret{Name: rootsSecretName, Type: &tlsv3.Secret_ValidationContext{
			ValidationContext: &tlsv3.CertificateValidationContext{TrustedCa: in(workload.RootsFile), WatchedDirectory: watched},
		}}),
		newResource(Clusters, identityCluster, &clusterv3.Cluster{
			Name:            identityCluster,
			LoadAssignment:  &endpointv3.ClusterLoadAssignment{ClusterName: identityCluster},
			TransportSocket: mutualTLS(discovery, nil),
		}, identitySecrets...),
	}
}
