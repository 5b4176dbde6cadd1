package etcd

import (
	"cmp"
	"context"
	"fmt"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The oldest supported etcd. Before it, etcd checks a client's expired token even on the request for a new one,
// so each expiry refuses writes until the session starts over.
const oldestMajor, oldestMinor = 3, 5

// ErrOldEtcd means that nothing has been read from etcd or written to it.
var ErrOldEtcd = fmt.Errorf("this release needs etcd %d.%d or later", oldestMajor, oldestMinor)

// checkVersion asks one member for its version.
func (c *client) checkVersion(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := etcdserverpb.NewMaintenanceClient(c.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
	if status.Code(err) == codes.PermissionDenied {
		return nil // only later releases keep their status from some users
	} else if err != nil {
		return c.explain(cmp.Or(ctx.Err(), err))
	}
	var major, minor int
	if _, err := fmt.Sscanf(reply.Version, "%d.%d", &major, &minor); err != nil {
		return fmt.Errorf("cannot read etcd's version, %.40q: %w", reply.Version, err)
	}
	if major < oldestMajor || major == oldestMajor && minor < oldestMinor {
		return fmt.Errorf("etcd is version %.40s, and %w: upgrade etcd first", reply.Version, ErrOldEtcd)
	}
	return nil
}
