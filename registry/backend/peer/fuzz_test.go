package peer_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func FuzzWhatAPeerSendsLeavesTheListReadable(f *testing.F) {
	routes := []string{"batch", "rollcall/push", "rollcall/compare", "rollcall/decisions"}
	f.Add(uint8(0), `{"replicationList":[{"appName":"CART","id":"a","action":"Heartbeat","lastDirtyTimestamp":1},`+
		`{"appName":"CART","id":"a","action":"StatusUpdate","status":"DOWN"},{"appName":"CART","id":"a","action":"Cancel"},`+
		`{"appName":"CART","id":"b","action":"Register","instanceInfo":{"app":"CART","instanceId":"b","hostName":"h","ipAddr":"127.0.0.1","dataCenterInfo":{"name":"MyOwn"}}}]}`)
	offered := instance("b")
	offered.LastDirty = 1
	text, _ := json.Marshal(offered)
	f.Add(uint8(1), `{"offers":[{"record":{"app":"CART","id":"b","registration":{"version":{"time":1,"node":"A"},"instance":`+string(text)+`},`+
		`"edits":{"k":{"version":{"time":2},"value":"v"}}},"age":5}],"beats":[{"app":"CART","id":"a","sum":1,"age":9000000000}]}`)
	f.Add(uint8(2), `{"buckets":"AAE=","have":[{"app":"CART","id":"c","sum":1}]}`)
	f.Add(uint8(3), `{"decisions":[{"name":"rollout/cart/version","rank":1,"version":{"time":1,"node":"A"},"value":{}}]}`)
	f.Fuzz(func(t *testing.T, route uint8, body string) {
		withCluster(t, 1, func(t *testing.T, n *network) {
			node := n.nodes[0]
			node.register(t, "a")
			send := func(method, path, body string) *httptest.ResponseRecorder {
				request, reply := httptest.NewRequest(method, "/eureka/"+path, strings.NewReader(body)), httptest.NewRecorder()
				request.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
				node.handler.ServeHTTP(reply, request)
				return reply
			}
			reply := send(http.MethodPost, "peerreplication/"+routes[int(route)%len(routes)], body)
			if reply.Code != http.StatusBadRequest && (reply.Code != http.StatusOK || !json.Valid(reply.Body.Bytes())) {
				t.Fatalf("status %d: %s", reply.Code, reply.Body)
			}
			list, err := codec.DecodeList(send(http.MethodGet, "apps", "").Body.Bytes())
			if err != nil || len(list.Instances) != node.Len() {
				t.Fatalf("%d of %d instances can be read: %v %v", len(list.Instances), node.Len(), err, list.Rejected)
			}
		})
	})
}
