package xds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"slices"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/internal/quota"
)

const (
	// maxStatusBytes keeps a request for a whole fleet's configuration from taking the server's memory.
	maxStatusBytes   = 64 << 20
	statusEntryBytes = 160
	// regexpGrowth is for the likes of "a{1000}", which compiles to a thousand instructions.
	regexpGrowth = 16 << 10
)

// clientStatus is the client status discovery service (CSDS).
type clientStatus struct{ server *Server }

func (c clientStatus) StreamClientStatus(stream statusv3.ClientStatusDiscoveryService_StreamClientStatusServer) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		reply, err := c.FetchClientStatus(stream.Context(), req)
		if err != nil {
			return err
		}
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
}

func (c clientStatus) FetchClientStatus(ctx context.Context, req *statusv3.ClientStatusRequest) (*statusv3.ClientStatusResponse, error) {
	// A call ends when its reply is queued, and the client may never take it. So the claim lasts as long as the reply.
	reply, claim := &statusv3.ClientStatusResponse{}, quota.From(ctx).Detached()
	runtime.AddCleanup(reply, (*quota.Claim).Release, claim)
	var patterns []*regexp.Regexp
	for _, matcher := range req.NodeMatchers {
		if err := claim.Grow(len(matcher.NodeId.GetSafeRegex().GetRegex()) * regexpGrowth); err != nil {
			claim.Release()
			return nil, status.Errorf(codes.ResourceExhausted, "node_matchers: %v", err)
		}
		pattern, err := nodePattern(matcher)
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "node_matchers: %v", err)
		}
		patterns = append(patterns, pattern)
	}
	var size int
	var err error
	c.server.eachProxy(func(p *proxy) {
		matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(p.node.Id) }
		if err != nil || len(patterns) > 0 && !slices.ContainsFunc(patterns, matches) {
			return
		}
		config := p.clientConfig(!req.ExcludeResourceContents)
		reply.Config = append(reply.Config, config)
		added := proto.Size(config)
		if size += added; size > maxStatusBytes {
			err = fmt.Errorf("the reply would pass %d MiB", maxStatusBytes>>20)
		} else {
			err = claim.Grow(added + len(config.GenericXdsConfigs)*statusEntryBytes)
		}
	})
	if err != nil {
		claim.Release()
		return nil, status.Errorf(codes.ResourceExhausted, "%v: narrow node_matchers or set exclude_resource_contents", err)
	}
	return reply, nil
}

func nodePattern(matcher *matcherv3.NodeMatcher) (*regexp.Regexp, error) {
	if len(matcher.NodeMetadatas) > 0 {
		return nil, errors.New("nodes can be matched by node_id only")
	}
	var pattern string
	switch m := matcher.NodeId.GetMatchPattern().(type) {
	case nil:
	case *matcherv3.StringMatcher_Exact:
		pattern = "^" + regexp.QuoteMeta(m.Exact) + "$"
	case *matcherv3.StringMatcher_Prefix:
		pattern = "^" + regexp.QuoteMeta(m.Prefix)
	case *matcherv3.StringMatcher_Suffix:
		pattern = regexp.QuoteMeta(m.Suffix) + "$"
	case *matcherv3.StringMatcher_Contains:
		pattern = regexp.QuoteMeta(m.Contains)
	case *matcherv3.StringMatcher_SafeRegex:
		return regexp.Compile("^(?:" + m.SafeRegex.GetRegex() + ")$")
	default:
		return nil, errors.New("custom matchers are not supported")
	}
	if matcher.NodeId.GetIgnoreCase() {
		pattern = "(?i)" + pattern
	}
	return regexp.Compile(pattern)
}

type resourceStatus = statusv3.ClientConfig_GenericXdsConfig

func (p *proxy) clientConfig(withContents bool) *statusv3.ClientConfig {
	config := &statusv3.ClientConfig{Node: p.node}
	for st := range p.streams {
		for _, sub := range st.subs {
			if sub == nil {
				continue
			}
			for _, w := range sub.watches {
				config.GenericXdsConfigs = append(config.GenericXdsConfigs, sub.resourceStatus(w, withContents))
			}
		}
	}
	slices.SortFunc(config.GenericXdsConfigs, func(a, b *resourceStatus) int {
		return cmp.Or(cmp.Compare(a.TypeUrl, b.TypeUrl), cmp.Compare(a.Name, b.Name))
	})
	return config
}

func (s *subscription) resourceStatus(w *watch, withContents bool) *resourceStatus {
	entry := &resourceStatus{TypeUrl: s.typ.URL(), Name: w.name}
	if w.sent == nil {
		entry.ConfigStatus = statusv3.ConfigStatus_NOT_SENT
		return entry
	}
	entry.VersionInfo = w.sent.Version
	if withContents && !s.typ.IsSecret() && !w.sent.Confidential {
		entry.XdsConfig = w.sent.Body
	}
	switch s.stateOf(w, s.latest(w)) {
	case InSync:
		entry.ConfigStatus = statusv3.ConfigStatus_SYNCED
	case Behind:
		entry.ConfigStatus = statusv3.ConfigStatus_STALE
	case Rejecting:
		entry.ConfigStatus = statusv3.ConfigStatus_ERROR
		entry.ErrorState = &adminv3.UpdateFailureState{Details: s.rejected[w].reason, VersionInfo: w.sent.Version}
	}
	return entry
}
