package etcd_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// versionOnly stands in for an etcd of any release. It gives its version, and notes any other request.
type versionOnly struct {
	etcdserverpb.UnimplementedMaintenanceServer
	version string // empty to refuse, as some releases do to any user but root
	used    atomic.Bool
}

func (v *versionOnly) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	if v.version == "" {
		return nil, rpctypes.ErrGRPCPermissionDenied
	}
	return &etcdserverpb.StatusResponse{Version: v.version}, nil
}

func TestANodeRefusesToStartOnAnOldEtcd(t *testing.T) {
	t.Parallel()
	for version, supported := range map[string]bool{"3.4.23": false, "2.10.0": false, "3.5.0": true, "3.10.0-rc.1": true, "4.0.0": true, "": true} {
		etcd := &versionOnly{version: version}
		server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			etcd.used.Store(true)
			return rpctypes.ErrGRPCNoLeader
		}))
		etcdserverpb.RegisterMaintenanceServer(server, etcd)
		listener, err := net.Listen("tcp", harness.FreeAddr(t))
		harness.Must(t, err)
		go server.Serve(listener) //nolint:errcheck // it ends with Stop
		t.Cleanup(server.Stop)

		node := harness.NewServer(t, "--etcd", "http://"+listener.Addr().String())
		node.DataDir = ""
		node.Launch()
		if supported {
			node.WaitLog("no leader") // it has gone on to load the registry
			node.Kill()
			continue
		}
		if code := node.Wait(); code == 0 || etcd.used.Load() {
			t.Errorf("on etcd %s a node exited with %d, and made other requests: %t", version, code, etcd.used.Load())
		}
		harness.Must(t, harness.Contains(node.Log(), "etcd is version "+version, "needs etcd 3.5 or later"))
	}
}
