package snapshot

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// Every proxy that could call an instance checks it, whatever its allow list says. So an inbound sidecar passes on no
// check: it makes one of its own, and answers with the status alone.
const (
	checkHeader = "x-rollcall-check"
	luaFilter   = "envoy.filters.http.lua"
	// appIsGone is an inbound sidecar's answer to a check that its application did not answer.
	appIsGone = 599
)

// checkScript tells Envoy's own reply by its text, which is all that Lua is given.
var checkScript = fmt.Sprintf(`function envoy_on_request(request)
  local given, check = request:headers(), {}
  for _, name in ipairs({":method", ":path", ":authority"}) do check[name] = given:get(name) end
  if check[":method"] == "POST" then check["content-type"], check["te"] = "application/grpc", "trailers" end
  local reply, body = request:httpCall(request:metadata():get("cluster"), check, nil, {timeout_ms = 0, send_xff = false})
  local status = reply[":status"]
  local failure = (body or "") .. (reply["grpc-message"] or "")
  if failure:find("^upstream connect error") or failure == "upstream failure" then status = "%d" end
  request:respond({[":status"] = status}, nil)
end
`, appIsGone)

func checkFilter() *hcmv3.HttpFilter {
	filter := httpFilter(luaFilter, &luav3.Lua{SourceCodes: map[string]*corev3.DataSource{checkHeader: inline(checkScript)}})
	filter.Disabled = true
	return filter
}

func (in Inbound) checkRoutes() []*routev3.Route {
	routes := []*routev3.Route{checkRoute(http.MethodOptions, "/", appCluster), checkRoute(http.MethodPost, grpcCheckPath, appHTTP2Cluster)}
	var paths []string
	for _, p := range in.policies() {
		if p.HealthCheck == nil {
			continue
		}
		if path := cmp.Or(p.HealthCheck.Path, in.HealthPath); path != "" && !slices.Contains(paths, path) {
			paths, routes = append(paths, path), append(routes, checkRoute(http.MethodGet, path, appHealthCluster))
		}
	}
	return routes
}

func checkRoute(method, path, cluster string) *routev3.Route {
	route := &routev3.Route{
		Match:    prefixMatch("/"),
		Action:   reply(appIsGone, "the check could not be made"),
		Metadata: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{luaFilter: stringStruct("cluster", cluster)}},
	}
	route.Match.Headers = []*routev3.HeaderMatcher{
		headerIs(checkHeader, exactly("1")), headerIs(":method", exactly(method)), headerIs(":path", exactly(path)),
	}
	configureFilter(route, luaFilter, pack(&luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_Name{Name: checkHeader}}))
	return route
}

// checkPastSidecars adapts a caller's check to the endpoints that are inbound sidecars.
func checkPastSidecars(check *corev3.HealthCheck) {
	request := check.GetHttpHealthCheck()
	if request == nil {
		return
	}
	request.ExpectedStatuses[0].End = min(request.ExpectedStatuses[0].End, appIsGone)
	if request.Path == grpcCheckPath {
		// gRPC's servers take this for a call too. Envoy does not, and would otherwise answer 200 whatever it found.
		request.RequestHeadersToAdd = append(request.RequestHeadersToAdd, setHeader("content-type", "application/grpc;proto"))
	}
	request.RequestHeadersToAdd = append(request.RequestHeadersToAdd, setHeader(checkHeader, "1"))
}
