//go:build interop && linux

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// How much worse a figure may get at ten times the size, noise included.
const (
	inProportion = 15
	notAtAll     = 2
)

// figure is a time that may grow by so much.
type figure struct {
	work   string
	growth float64
	report.Series
}

// growth runs each scenario at full size and at a tenth.
func (b *bench) growth() {
	for _, scenario := range []func(*bench) []figure{
		(*bench).largeService, (*bench).manyServices, (*bench).heavyMetadata, (*bench).massEviction,
		(*bench).policyReload, (*bench).view, (*bench).firstCalls, (*bench).operators,
		(*bench).trafficQueries, (*bench).rolloutStep, (*bench).manyRollouts, (*bench).dnsOfFleet, (*bench).dnsOfLargeService,
		(*bench).certificates, (*bench).regionCopy,
	} {
		tenth := &bench{T: b.T, options: b.options}
		tenth.shrink, tenth.profiles = min(10*b.shrink, 100), ""
		small := scenario(tenth)
		for i, large := range scenario(b) {
			b.add(report.Line{Work: large.work, Unit: report.Seconds, Ours: large.Series, Peer: "a tenth", Theirs: small[i].Series, Times: 1 / large.growth})
		}
	}
}

// cpuAfterChange is the CPU time of reads that follow a change, so that no cache has the whole answer.
func (b *bench) cpuAfterChange(s *server, paths ...string) report.Series {
	// Slow reads are tried less often. A collection of the whole heap falls on one try or another, so the median counts.
	const fewest, most = 3, 10
	read := func() {
		for _, path := range paths {
			s.Do(load.NewRequest("GET", path, "", load.AcceptJSON))
		}
	}
	read()
	return b.repeat(func() float64 {
		var cpu report.Series
		for more := load.For(b.seconds(1) / 3); len(cpu) < fewest || len(cpu) < most && more(1); {
			s.Do(s.Next().Request(b))
			cpu = append(cpu, s.cpuUntilAsleep(read))
		}
		return cpu.Median()
	})
}

// command is how long the binary takes to run with some arguments against a server.
func (b *bench) command(s *server, args ...string) report.Series {
	return b.repeat(func() float64 {
		return timed(func() { harness.Succeed(b, append(args, "--server", s.rollcall.URL)...) })
	})
}

func (b *bench) briefly(s *server, proxies *load.Proxies) propagation {
	return b.propagate(s, atLastOf(proxies), changesPerSecond, time.Second/2)
}

func (b *bench) largeService() []figure {
	s := b.fill(b.startRollcall(), b.shape(5000, 1))
	proxies := b.connect(s, load.Mesh{Proxies: 20, Each: 1, Variant: harness.Delta})
	defer s.Kill()
	defer b.profile("large-service", s)()
	changes := b.briefly(s, proxies)
	harness.Must(b, proxies.Hold(s.All()))
	proxies.Disconnect() // or pushes would count toward the fetches that follow them
	app, vip := b.cpuAfterChange(s, "/eureka/apps/"+s.Services[0]), b.cpuAfterChange(s, "/eureka/vips/"+s.Services[0])
	return []figure{
		{"One service of 5,000: change to the last of 20 proxies, p50", inProportion, changes.p50},
		{"One service of 5,000: CPU to fetch its app after a change", inProportion, app},
		{"One service of 5,000: CPU to fetch its VIP after a change", inProportion, vip},
	}
}

func (b *bench) manyServices() []figure {
	s := b.fill(b.startRollcall(), b.shape(10_000, 10_000))
	proxies := b.connect(s, load.Mesh{Proxies: 10, Each: len(s.Services), Variant: harness.Delta, Clusters: true})
	defer b.dismiss(s, proxies)
	defer b.profile("many-services", s)()
	connect := b.repeat(func() float64 {
		proxies.Disconnect()
		b.settle(s)
		return timed(func() { b.awaitClusters(proxies, func() { proxies.Connect(s.xdsAddr) }) })
	})
	b.settle(s)
	return []figure{
		{"10,000 services of one: 10 proxies get them all", inProportion, connect},
		{"10,000 services of one: change to the last of them, p50", notAtAll, b.briefly(s, proxies).p50},
	}
}

// awaitClusters does something, and waits until every proxy has been sent every cluster.
func (b *bench) awaitClusters(proxies *load.Proxies, cause func()) {
	want := proxies.ClustersReceived() + proxies.Proxies*proxies.Each
	cause()
	load.Poll(b, time.Millisecond, "clusters", func() bool { return proxies.ClustersReceived() >= want })
}

func (b *bench) heavyMetadata() []figure {
	s := b.startRollcall()
	defer s.Kill()
	b.fill(s, load.Shape{Instances: 300, Services: 20, Labels: b.count(200)})
	defer b.profile("heavy-metadata", s)()
	registration := b.repeat(func() float64 {
		var more []load.Instance
		for range 100 {
			more = append(more, s.NewInstance(s.Services[0]))
		}
		requests := load.Requests(b, more, false)
		defer s.DoAll(connections, load.Requests(b, more, true))
		return cpuDuring(func() { s.DoAll(connections, requests) }, s) / float64(len(more))
	})
	return []figure{
		{"20 KB of metadata each: CPU per registration", inProportion, registration},
		{"20 KB of metadata each: CPU per full fetch after a change", inProportion, b.cpuAfterChange(s, "/eureka/apps/")},
	}
}

// massEviction lets a third of each service's leases run out together. More would be held by self-preservation.
func (b *bench) massEviction() []figure {
	s := b.fill(b.startRollcall(), b.shape(20_000, 500))
	proxies := b.connect(s, load.Mesh{Proxies: 100, Each: 20, Variant: harness.Delta})
	defer b.dismiss(s, proxies)
	defer b.profile("mass-eviction", s)()
	var cpu report.Series
	for range min(b.repeats, 3) {
		var doomed []load.Instance
		var arrivals []*load.Arrival
		sizes := map[string]int{}
		for _, instance := range s.All() {
			if sizes[instance.Service]++; sizes[instance.Service]%2 == 0 {
				extra := s.NewInstance(instance.Service)
				extra.Lease = max(b.seconds(6), 3*time.Second)
				doomed, arrivals = append(doomed, extra), append(arrivals, proxies.Expect(load.Change{Instance: extra}))
			}
		}
		s.DoAll(connections, load.Requests(b, doomed, false))
		for _, arrival := range arrivals {
			arrival.Wait()
		}
		cpu = append(cpu, cpuDuring(func() { harness.Eventually(b, func() error { return proxies.Hold(s.All()) }) }, s))
	}
	return []figure{{"10,000 leases expire together: CPU until 100 proxies know", inProportion, cpu}}
}

func (b *bench) policyReload() []figure {
	version := 0
	policy := func() string {
		version++
		return fmt.Sprintf("defaults: {timeouts: {connect: %dms}}", 500+version)
	}
	s := b.fill(b.measured(b.newRollcall().WriteConfig(policy()).Start()), b.usualShape())
	proxies := b.connect(s, load.Mesh{Proxies: 100, Each: len(s.Services), Variant: harness.Delta, Clusters: true})
	defer b.dismiss(s, proxies)
	defer b.profile("policy-reload", s)()
	return []figure{{"A new policy for 500 services, from the file to 100 proxies", inProportion, b.repeat(func() float64 {
		b.settle(s)
		return timed(func() { b.awaitClusters(proxies, func() { s.rollcall.WriteConfig(policy()) }) })
	})}}
}

func (b *bench) view() []figure {
	var moved []string
	for i, name := range load.NewPopulation(b.usualShape()).Services[:b.count(100)] {
		moved = append(moved, fmt.Sprintf("%s: %d", name, 16000+i))
	}
	config := "views: {web: {require-sidecars: false, services: {" + strings.Join(moved, ", ") + "}}}"
	s := b.fill(b.measured(b.newRollcall().WriteConfig(config).Start()), b.usualShape())
	defer s.Kill()
	defer b.profile("view", s)()
	return []figure{{"A view of 10,000 instances: CPU per full fetch after a change", inProportion, b.cpuAfterChange(s, "/views/web/eureka/apps/")}}
}

func (b *bench) operators() (figures []figure) {
	s := b.fill(b.startRollcall(), b.shape(50_000, 1000))
	proxies := b.connect(s, b.mesh(1000, 20, harness.Delta))
	defer b.dismiss(s, proxies)
	defer b.profile("operators", s)()
	const size = "50,000 instances, 1,000 proxies: "
	for _, path := range []string{"/api/v1/status", "/api/v1/services?order=health", "/api/v1/instances", "/api/v1/proxies", "/metrics"} {
		figures = append(figures, figure{size + "CPU for `" + path + "`", inProportion, b.cpuAfterChange(s, path)})
	}
	for _, command := range []string{"status", "services", "instances"} {
		figures = append(figures, figure{size + "`rollcall " + command + "`", inProportion, b.command(s, command)})
	}
	return figures
}
