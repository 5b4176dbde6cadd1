package kubernetes

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// distrustFor is how long a cluster whose history has gone back gets to put its objects right.
const distrustFor = 10 * time.Minute

// update is what a Service should now list.
type update struct {
	imported
	// only, unless nil, names the members that it speaks of. The rest stay as they are.
	only map[string]bool
}

// runImporter lists what has changed, until ctx is done.
func (n *namespace) runImporter(ctx context.Context) {
	for {
		n.listing.Lock()
		next, whole, distrusted := n.workOutImports()
		if n.list(next); whole {
			n.loaded.Reach()
		}
		n.listing.Unlock()
		var trusted <-chan time.Time
		if distrusted > 0 {
			trusted = time.After(distrusted)
		}
		select {
		case <-ctx.Done():
			return
		case <-n.changed:
		case <-trusted:
		}
	}
}

// workOutImports returns what the Services that have changed should now list. whole says that the copy has been
// filled. distrusted, if above 0, is how much longer some Services keep what the cluster has lost.
func (n *namespace) workOutImports() (next map[string]update, whole bool, distrusted time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	next = map[string]update{}
	if len(n.unlisted) > 0 {
		for name, last := range n.imported {
			if !n.rules.Covers(last.Name) {
				next[name] = update{}
			}
		}
		return next, false, 0
	}
	if !wait.Closed(n.loaded.Reached) {
		for name := range n.imported {
			n.toImport[name] = true
		}
	}
	maps.Copy(n.toImport, n.kept)
	clear(n.kept)
	for name, members := range n.changedMembers {
		if p := n.plans[name]; n.toImport[name] || p == (plan{}) || p.loadBalancer || time.Now().Before(n.distrustUntil) {
			n.toImport[name] = true
		} else {
			next[name] = n.updateOf(name, members)
		}
	}
	for name := range n.toImport {
		result, last := n.importOf(name), n.imported[name]
		if time.Now().Before(n.distrustUntil) && last.serving() && !result.serving() && n.rules.Covers(last.Name) {
			n.kept[name], distrusted = true, time.Until(n.distrustUntil)
		} else {
			next[name] = update{imported: result}
		}
	}
	n.toImport, n.changedMembers = map[string]bool{}, map[string]map[string]bool{}
	return next, true, distrusted
}

// updateOf works out some members of a Service whose pods are imported, and whose plan has not changed.
func (n *namespace) updateOf(service string, members map[string]bool) update {
	u := update{n.imported[service], members}
	u.Members = map[string]member{}
	for name := range members {
		if m, found := n.memberOf(n.services[service], n.plans[service].port.Name, name); found {
			u.Members[name] = m
		}
	}
	return u
}

// importOf follows a Service's last good plan while its annotations are wrong, so that a slip empties nothing.
func (n *namespace) importOf(name string) imported {
	s := n.services[name]
	p, mistake := planFor(s, n.rules)
	if last := n.plans[name]; mistake != nil && n.rules.Covers(last.name) {
		p = last
	}
	if n.plans[name] = p; p == (plan{}) {
		delete(n.plans, name)
	}
	result, err := n.carryOut(p, s)
	if mistake != nil {
		err = mistake
	}
	n.mistakes.set("cannot import Service "+n.name+"/"+name, err)
	return result
}

// list brings the registry up to date with some Services. What takes instances out of service comes last, so that no
// read finds a service empty between two states in which it is not.
func (n *namespace) list(next map[string]update) {
	var down []*registry.Instance
	var gone []registry.Key
	changes := 0
	for _, service := range slices.Sorted(maps.Keys(next)) {
		was, is := n.imported[service], next[service]
		alike := was.Name == is.Name && was.TLS == is.TLS && was.Labels == is.Labels
		for name, m := range is.Members {
			switch {
			case alike && was.Members[name] == m:
			case m.Up:
				n.Registry.Import(is.instanceOf(n.name, service, name), registry.FromKubernetes)
				changes++
			default:
				down = append(down, is.instanceOf(n.name, service, name))
			}
		}
		doubted := maps.Keys(was.Members)
		if is.only != nil {
			doubted = maps.Keys(is.only)
		}
		for name := range doubted {
			if hasKey(was.Members, name) && (!hasKey(is.Members, name) || was.Name != is.Name) {
				gone = append(gone, was.keyOf(n.name, service, name))
			}
		}
	}
	for _, instance := range down {
		n.Registry.Import(instance, registry.FromKubernetes)
	}
	for _, key := range gone {
		n.Registry.DropImport(key)
	}
	n.mu.Lock()
	for service, is := range next {
		switch {
		case is.only != nil:
			members := n.imported[service].Members
			for name := range is.only {
				delete(members, name)
			}
			maps.Copy(members, is.Members)
		case is.Name == "":
			delete(n.imported, service)
		default:
			n.imported[service] = is.imported
		}
	}
	n.mu.Unlock()
	if changes+len(down)+len(gone) > 0 {
		n.OnImport()
	}
}

// unlist takes all of a namespace's instances out of the registry. Its importer must have stopped.
func (n *namespace) unlist() {
	n.listing.Lock()
	defer n.listing.Unlock()
	nothing := map[string]update{}
	for service := range n.imported {
		nothing[service] = update{}
	}
	n.list(nothing)
	n.loaded.Reach()
}

// recall lists what an earlier run had imported, unless the API server has answered since.
func (n *namespace) recall(last map[string]imported) {
	n.listing.Lock()
	defer n.listing.Unlock()
	rules, allowed := n.currentRules(), map[string]update{}
	for service, i := range last {
		if rules.Covers(i.Name) {
			allowed[service] = update{imported: i}
		}
	}
	if !wait.Closed(n.loaded.Reached) {
		n.list(allowed)
	}
}
