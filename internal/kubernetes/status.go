package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Status is a Bridge at one moment.
type Status struct {
	// Services and Instances count what is imported, and Published the Services that the config asks for.
	Namespaces, Services, Instances, Published int
	// Publishers are the nodes that write the published objects.
	Publishers []string
	// Stale says why imported instances may be out of date, and Mistakes what is not imported or published.
	Stale, Mistakes []string
}

// Status waits on no network.
func (b *Bridge) Status() (s Status) {
	failing, longest := map[string][]string{}, map[string]time.Duration{}
	for _, n := range b.sorted() {
		cause, lasted := n.faults.first()
		if cause != "" || !wait.Closed(n.loaded.Reached) {
			cause = cmp.Or(cause, "the first list has not arrived")
			failing[cause], longest[cause] = append(failing[cause], n.name), max(longest[cause], lasted)
		}
		s.Mistakes = append(s.Mistakes, n.mistakes.lines()...)
		n.addTo(&s)
	}
	for _, cause := range slices.Sorted(maps.Keys(failing)) {
		s.Stale = append(s.Stale, fmt.Sprintf("cannot follow namespace %s, for %s: %s", words.Examples(failing[cause]), words.Span(longest[cause]), cause))
	}
	return s
}

func (n *namespace) addTo(s *Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s.Namespaces++
	s.Services += len(n.imported)
	s.Published += len(n.rules.Publish)
	for _, i := range n.imported {
		s.Instances += len(i.Members)
	}
	if n.publishingNode != "" && !slices.Contains(s.Publishers, n.publishingNode) {
		s.Publishers = append(s.Publishers, n.publishingNode)
	}
	if len(n.kept) > 0 {
		s.Stale = append(s.Stale, fmt.Sprintf("the API server's history has gone back, so namespace %s keeps the last instances of %s for %s more",
			n.name, words.Examples(slices.Sorted(maps.Keys(n.kept))), words.Span(time.Until(n.distrustUntil))))
	}
}

func (s Status) String() string {
	text := fmt.Sprintf("%s of %s imported from %s",
		words.Plural(s.Instances, "instance"), words.Plural(s.Services, "Service"), words.Plural(s.Namespaces, "namespace"))
	if s.Published > 0 {
		text += fmt.Sprintf("; %s to publish, by %s", words.Plural(s.Published, "Service"), cmp.Or(words.Examples(s.Publishers), "no node"))
	}
	return text
}
