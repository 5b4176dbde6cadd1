//go:build interop && linux

package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// fetchers keep a server busy with large replies.
const fetchers = 8

// churn is a server under steady changes.
type churn struct {
	*server
	stop func()
	// registered and cancelled are the latest ids for which the server has answered.
	registered, cancelled atomic.Pointer[string]
}

func (b *bench) startChurn(s *server) *churn {
	c := &churn{server: s, stop: func() {}}
	if s == nil {
		return c
	}
	var mu sync.Mutex
	change := func(int) {
		mu.Lock()
		next := s.Next()
		if next.Cancel {
			mu.Unlock()
		} else {
			defer mu.Unlock() // or its cancel could overtake it
		}
		s.Do(next.Request(b))
		if next.Cancel {
			c.cancelled.Store(&next.ID)
		} else {
			c.registered.Store(&next.ID)
		}
	}
	change(0)
	change(1)
	c.stop = load.Background(changesPerSecond, change)
	return c
}

// fetched is a reply, kept to be checked when the clock has stopped.
type fetched struct {
	body                  []byte
	registered, cancelled string
}

// fetcher fetches one list from one server, and keeps a sample of the replies.
type fetcher struct {
	*churn
	request load.Request
	delta   bool

	mu   sync.Mutex
	kept []fetched
}

func (f *fetcher) job(duration time.Duration) job {
	return job{f.server, func() func() int {
		return func() int {
			var sampled atomic.Int64
			return load.ClosedLoop(fetchers, load.For(duration), func(int) {
				reply := fetched{registered: *f.registered.Load(), cancelled: *f.cancelled.Load()}
				tick := time.Now().UnixMilli() / 250
				keep := sampled.Swap(tick) != tick
				f.Read(f.request, func(body []byte) {
					if keep {
						reply.body = bytes.Clone(body)
						f.mu.Lock()
						defer f.mu.Unlock()
						f.kept = append(f.kept, reply)
					}
				})
			})
		}
	}}
}

// stale counts the kept replies that miss a change which had been answered before they were asked for.
// It ends the run if one is damaged, or is a full list of the wrong size.
func (f *fetcher) stale(t harness.T) (count int) {
	for _, reply := range f.kept {
		reader, err := gzip.NewReader(bytes.NewReader(reply.body))
		harness.Must(t, err)
		text, err := io.ReadAll(reader)
		harness.Must(t, err)
		listed := bytes.Count(text, []byte(`"instanceId"`)) + bytes.Count(text, []byte("<instanceId>"))
		if want := len(f.Steady) * 10 / 9; !f.delta && (listed < want*98/100 || listed > want*102/100+2) {
			t.Fatalf("%s listed %d of %d instances", f.name, listed, want)
		}
		if !bytes.Contains(text, []byte(reply.registered)) || bytes.Contains(text, []byte(reply.cancelled)) != f.delta {
			count++
		}
	}
	return count
}

// fetches measures a list on Rollcall, Eureka and tuned Eureka, in both formats.
func (b *bench) fetches(kind, path string, servers []*churn) {
	var stale, checked [3]float64
	for _, format := range [][2]string{{"JSON", load.AcceptJSON}, {"XML", load.AcceptXML}} {
		var all []*fetcher
		var jobs []job
		for i, c := range servers {
			all = append(all, &fetcher{churn: c, request: load.NewRequest("GET", path, "", format[1]), delta: strings.HasSuffix(path, "delta")})
			jobs = append(jobs, all[i].job(b.seconds(3)/4))
		}
		results := b.takeTurns(strings.ToLower(kind+"-"+format[0]), 6, jobs...)
		for i, f := range all {
			stale[i], checked[i] = stale[i]+float64(f.stale(b)), checked[i]+float64(len(f.kept))
		}
		work := kind + " fetches, " + format[0]
		b.add(
			report.Line{Work: work, Unit: report.PerSecond, Ours: results[0].rate, Peer: "Eureka", Theirs: results[1].rate, Times: 2},
			report.Line{Work: work, Unit: report.PerSecond, Ours: results[0].rate, Peer: "tuned Eureka", Theirs: results[2].rate, Times: 10},
			report.Line{Work: work + ", CPU each", Unit: report.Seconds, Ours: results[0].cpu, Peer: "Eureka", Theirs: results[1].cpu},
			report.Line{Work: work + ", CPU each", Unit: report.Seconds, Ours: results[0].cpu, Peer: "tuned Eureka", Theirs: results[2].cpu},
		)
	}
	if stale[0] > 0 {
		b.Errorf("%v of %v %s replies were stale", stale[0], checked[0], path)
	}
	share := func(i int) report.Series { return report.Series{100 * stale[i] / checked[i]} }
	for i := 1; i < len(servers) && b.java; i++ {
		b.add(report.Line{Work: kind + " fetches that were stale", Unit: report.Percent, Ours: share(0), Peer: servers[i].name, Theirs: share(i)})
	}
}
