package kubernetes

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// A Lease that has not changed for leaseDuration is taken over. Its holder writes only for leaseTrust after a
	// renewal, which leaves time for the last write to end.
	leaseDuration = 15 * time.Second
	leaseTrust    = leaseDuration - requestTimeout
	leaseInterval = 2 * time.Second
)

type lease struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		HolderIdentity       string           `json:"holderIdentity"`
		LeaseDurationSeconds int              `json:"leaseDurationSeconds"`
		RenewTime            metav1.MicroTime `json:"renewTime"`
	} `json:"spec"`
}

// election picks the node that publishes in a namespace. client-go's own would bring in the whole clientset.
// It compares no two machines' clocks.
type election struct {
	client                *Client
	namespace, name, node string

	seen            lease
	seenAt, askedAt time.Time
	trustedUntil    time.Time
}

func (e *election) leading() bool { return time.Now().Before(e.trustedUntil) }

// campaign takes or renews the Lease if it can, at most once in leaseInterval. tried is false if it is too soon.
func (e *election) campaign(ctx context.Context) (tried bool, err error) {
	if time.Since(e.askedAt) < leaseInterval {
		return false, nil
	}
	e.askedAt = time.Now()
	var current lease
	err = e.client.call(ctx, requestTimeout, request{method: http.MethodGet, resource: leases, namespace: e.namespace, name: e.name}, &current)
	if err != nil && !apierrors.IsNotFound(err) {
		return true, err
	}
	if current.ResourceVersion != e.seen.ResourceVersion {
		e.seen, e.seenAt = current, time.Now()
	}
	if holder := current.Spec.HolderIdentity; holder != "" && holder != e.node && time.Since(e.seenAt) < leaseDuration {
		e.trustedUntil = time.Time{}
		return true, nil
	}
	switch err = e.write(ctx, e.node); {
	case err == nil:
		e.trustedUntil = e.askedAt.Add(leaseTrust)
	case lostRace(err):
		e.trustedUntil, err = time.Time{}, nil
	}
	return true, err
}

// resign lets another node take over at once.
func (e *election) resign(ctx context.Context) {
	if e.leading() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = e.write(ctx, "") // or the Lease runs out
		e.trustedUntil = time.Time{}
	}
}

// write fails unless the Lease is as last seen.
func (e *election) write(ctx context.Context, holder string) error {
	next := lease{ObjectMeta: metav1.ObjectMeta{Name: e.name, ResourceVersion: e.seen.ResourceVersion}}
	next.Spec.HolderIdentity, next.Spec.LeaseDurationSeconds, next.Spec.RenewTime = holder, int(leaseDuration.Seconds()), metav1.NowMicro()
	var written lease
	err := e.client.save(ctx, leases, e.namespace, &next, &written)
	if err == nil {
		e.seen, e.seenAt = written, time.Now()
	}
	return err
}
