package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	// publishInterval is how long changes gather before they are written. Each write wakes every node's kube-proxy.
	publishInterval = 200 * time.Millisecond
	// republishPause is how long a Service waits after a failed write.
	republishPause = 2 * time.Second
	// overdueAfter is longer than a change of the Lease's holder takes.
	overdueAfter = 2 * leaseDuration
)

var (
	errNotLeading = errors.New("this node does not hold the Lease")
	errOverdue    = errors.New("it has been out of date for over 30s; see the status of the node that holds the Lease")
)

// publisher keeps a namespace's published objects in step with the fleet. Every node works out what is to be written,
// and so can say what is wrong, but only the one that holds the Lease writes.
type publisher struct {
	*namespace
	election election
	// written has the endpoints with which each Service was last worked out.
	written map[string][]snapshot.Endpoint
	// pending has the Services that may need a write.
	pending map[string]backlog
}

// backlog is a Service's wait for a write. since starts again whenever its objects change.
type backlog struct{ since, due time.Time }

// wish is a Service that the config asks for.
type wish struct {
	service string
	port    uint16
}

func (n *namespace) runPublisher(ctx context.Context) {
	p := &publisher{
		namespace: n, written: map[string][]snapshot.Endpoint{}, pending: map[string]backlog{},
		election: election{client: n.Client, namespace: n.name, name: n.Owner + "-publisher", node: n.Node},
	}
	defer p.election.resign(ctx)
	for wait.For(ctx, publishInterval) {
		wishes, current := p.gather()
		if !current || !n.Ready() || len(wishes)+len(p.pending) == 0 {
			p.standDown(ctx)
			continue
		}
		p.campaign(ctx)
		for name, w := range wishes {
			if endpoints, _ := n.Endpoints(w.service); !sameSlice(endpoints, p.written[name]) {
				p.written[name] = endpoints
				p.note(name)
			}
		}
		for name, waiting := range p.pending {
			if !time.Now().Before(waiting.due) && ctx.Err() == nil {
				p.publish(ctx, name, wishes[name])
			}
		}
	}
}

func sameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func (p *publisher) note(name string) {
	if _, noted := p.pending[name]; !noted {
		p.pending[name] = backlog{since: time.Now()}
	}
}

// gather notes the changed Services that are wished for or are ours. current is false until the copy can tell.
func (p *publisher) gather() (wishes map[string]wish, current bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unlisted[services] || p.unlisted[endpointSlices] {
		return nil, false
	}
	wishes = make(map[string]wish, len(p.rules.Publish))
	for service, port := range p.rules.Publish {
		name := config.PublishedName(service)
		if wishes[name] = (wish{strings.ToLower(service), port}); !hasKey(p.written, name) {
			p.written[name], p.toPublish[name] = nil, true
		}
	}
	for name := range p.written {
		if !hasKey(wishes, name) {
			delete(p.written, name)
			p.note(name)
		}
	}
	for name := range p.toPublish {
		if s := p.services[name]; hasKey(wishes, name) || s != nil && s.publisher() == p.Owner || len(p.ownSlices(name)) > 0 {
			p.pending[name] = backlog{since: time.Now()}
		}
	}
	clear(p.toPublish)
	return wishes, true
}

func hasKey[V any](values map[string]V, key string) bool {
	_, has := values[key]
	return has
}

// ownSlices needs the namespace's lock.
func (p *publisher) ownSlices(service string) map[string]*endpointSlice {
	own := maps.Clone(p.slicesOf[service])
	maps.DeleteFunc(own, func(_ string, slice *endpointSlice) bool { return slice.publisher() != p.Owner })
	return own
}

// published names the Services for which this fleet has an object in the namespace.
func (n *namespace) published() (names []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, s := range n.services {
		if s.publisher() == n.Owner {
			names = append(names, name)
		}
	}
	for _, slice := range n.slices {
		if slice.publisher() == n.Owner {
			names = append(names, slice.service())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *publisher) campaign(ctx context.Context) {
	if tried, err := p.election.campaign(ctx); tried && ctx.Err() == nil {
		p.report(p.election.seen.Spec.HolderIdentity, err)
	}
}

func (p *publisher) standDown(ctx context.Context) {
	p.election.resign(ctx)
	p.report("", nil)
}

func (p *publisher) report(holder string, err error) {
	p.mistakes.set("cannot publish in namespace "+p.name, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.publishingNode = holder
}

// publish makes one Service's objects match a wish. With the zero wish it deletes them.
func (p *publisher) publish(ctx context.Context, name string, w wish) {
	writes, mistake := p.writesFor(name, w)
	subject := "cannot publish Service " + p.name + "/" + name
	for _, write := range writes {
		err := errNotLeading
		if p.campaign(ctx); p.election.leading() {
			err = write(ctx)
		}
		if err == nil {
			continue
		}
		waiting, pause := p.pending[name], publishInterval
		if time.Since(waiting.since) > overdueAfter {
			mistake = errOverdue
		}
		switch {
		case lostRace(err) && time.Since(waiting.since) <= overdueAfter: // the copy is behind
		case errors.Is(err, errNotLeading) || ctx.Err() != nil:
			pause = republishPause / 2
		default:
			pause, mistake = republishPause, err
		}
		p.pending[name] = backlog{waiting.since, time.Now().Add(pause)}
		p.mistakes.set(subject, mistake)
		return
	}
	delete(p.pending, name)
	p.mistakes.set(subject, mistake)
}

// writesFor lists the writes that a Service needs, deletions last. Slices wait until the copy has their Service.
func (p *publisher) writesFor(name string, w wish) (writes []func(context.Context) error, mistake error) {
	p.mu.Lock()
	existing, stale := p.services[name], p.ownSlices(name)
	p.mu.Unlock()
	save := func(kind resource, item metav1.Object) {
		writes = append(writes, func(ctx context.Context) error { return p.Client.save(ctx, kind, p.name, item, nil) })
	}
	remove := func(kind resource, item metav1.Object) {
		writes = append(writes, func(ctx context.Context) error { return p.Client.remove(ctx, kind, item) })
	}
	ours, wanted := existing != nil && existing.publisher() == p.Owner, publishedService(name, p.Owner, w.port)
	switch {
	case w == wish{}:
		if ours {
			remove(services, existing)
		}
	case existing == nil:
		save(services, wanted)
		return writes, nil
	case !ours:
		mistake = errors.New("a Service with that name exists, and is not this fleet's")
	default:
		if !slices.Equal(existing.Spec.Ports, wanted.Spec.Ports) {
			wanted.ResourceVersion = existing.ResourceVersion
			save(services, wanted)
		}
		byName, refused := publishedSlices(existing, p.written[name])
		if refused > 0 {
			mistake = fmt.Errorf("Kubernetes takes no loopback address, which leaves out %s", words.Plural(refused, "instance")) //nolint:staticcheck // a proper noun
		}
		for _, slice := range byName {
			if old := stale[slice.Name]; old == nil {
				save(endpointSlices, slice)
			} else if delete(stale, slice.Name); !old.holds(slice) {
				slice.ResourceVersion = old.ResourceVersion
				save(endpointSlices, slice)
			}
		}
	}
	for _, slice := range stale {
		remove(endpointSlices, slice)
	}
	return writes, mistake
}
