//go:build interop && linux

package main

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// throughput is how fast a busy server worked, and its CPU time per operation.
type throughput struct {
	rate, cpu report.Series
}

// job is a burst of work for a server. Each call of prepare returns the next, which says how many operations it did.
type job struct {
	*server
	prepare func() (burst func() int)
}

// takeTurns gives each server one burst in turn, again and again, so that the machine's moods hit all alike.
// Bursts are short, so there are twice as many as other figures have repeats. The first rounds only warm up.
// A job with no server is left out.
func (b *bench) takeTurns(name string, warmUps int, jobs ...job) []throughput {
	results := make([]throughput, len(jobs))
	var all []*server
	for _, job := range jobs {
		if job.server != nil {
			all = append(all, job.server)
		}
	}
	for round := -warmUps / b.shrink; round <= 2*b.repeats; round++ {
		for i, job := range jobs {
			if job.server == nil || round < -1 && job.Command.Path != "java" {
				continue
			}
			burst := job.prepare()
			b.settle(all...) // a JVM goes on compiling after its own turn
			stop := b.profile(name, job.server)
			var done int
			var took float64
			cpu := cpuDuring(func() { took = timed(func() { done = burst() }) }, job.server)
			stop()
			job.Close()
			if round >= 0 {
				results[i].rate, results[i].cpu = append(results[i].rate, float64(done)/took), append(results[i].cpu, cpu/float64(done))
			}
		}
	}
	return results
}

// eurekaAPI puts one Rollcall and two Eurekas through the same day: all register, then renew and fetch while some change.
func (b *bench) eurekaAPI() {
	ours := b.startRollcall()
	var eureka, tuned *server
	var eurekaStarts report.Series
	if b.java {
		for range 3 {
			if eureka != nil {
				eureka.Kill()
			}
			java := programs.NewEurekaServer(b)
			eurekaStarts = append(eurekaStarts, timed(func() { eureka = b.startEureka("Eureka", java) }))
		}
		tuned = b.fill(b.startEureka("tuned Eureka", programs.NewEurekaServer(b, programs.QuickEureka...)), b.usualShape())
	}
	b.registrations(ours, eureka)

	// By then the first registrations have left every server's delta, which holds three minutes of steady changes.
	steadyDeltas := time.Now().Add(b.seconds(210))
	churns := []*churn{b.startChurn(ours), b.startChurn(eureka), b.startChurn(tuned)}
	b.heartbeats(ours, eureka)
	b.fetches("Full", "/eureka/apps/", churns)
	if b.java {
		time.Sleep(time.Until(steadyDeltas))
	}
	b.fetches("Delta", "/eureka/apps/delta", churns)
	time.Sleep(b.seconds(10)) // the floods are over, and the changes go on
	for _, c := range churns {
		c.stop()
	}

	memory := func(s *server, field string) report.Series {
		if s == nil {
			return nil
		}
		return report.Series{b.mebibytes(s, field)}
	}
	b.add(
		report.Line{Work: "Resident memory, 10 s after all that", Unit: report.MiB, Ours: memory(ours, residentNow), Peer: "Eureka", Theirs: memory(eureka, residentNow), Times: 5, Under: 100},
		report.Line{Work: "Peak memory", Unit: report.MiB, Ours: memory(ours, residentPeak), Peer: "Eureka", Theirs: memory(eureka, residentPeak)},
	)
	if b.java {
		eureka.Kill()
		tuned.Kill()
	}
	b.add(report.Line{
		Work: "Start to serving, registry restored", Unit: report.Seconds, Ours: b.restarts(ours), Peer: "Eureka, empty", Theirs: eurekaStarts, Times: 10,
	})
}

func (b *bench) registrations(ours, eureka *server) {
	all := load.NewPopulation(b.usualShape()).All()
	registrations, cancels := load.Requests(b, all, false), load.Requests(b, all, true)
	registerAll := func(s *server) job {
		return job{s, func() func() int {
			if s.Population != nil {
				s.DoAll(connections, cancels)
			}
			s.Population = load.NewPopulation(b.usualShape())
			return func() int {
				s.DoAll(connections, registrations)
				return len(registrations)
			}
		}}
	}
	results := b.takeTurns("register", 8, registerAll(ours), registerAll(eureka))
	b.add(
		report.Line{Work: "Registrations, durable", Unit: report.PerSecond, Ours: results[0].rate, Peer: "Eureka", Theirs: results[1].rate, Times: 2},
		report.Line{Work: "CPU per registration", Unit: report.Seconds, Ours: results[0].cpu, Peer: "Eureka", Theirs: results[1].cpu},
	)
}

// startGuarded starts a Rollcall that takes heartbeats only with the header returned.
func (b *bench) startGuarded() (s *server, header string) {
	token := rand.Text()
	credentials := fmt.Sprintf(`credentials: [{name: fleet, hashes: ["sha256:%x"], roles: [read, register, operate], names: ["*"]}]`, sha256.Sum256([]byte(token)))
	guarded := harness.NewServer(b).WriteConfig("access: {" + credentials + `, anonymous: {roles: [register], names: ["*"]}}`).Start()
	s = b.fill(b.measured(guarded), b.usualShape())
	guarded.WriteConfig("access: {" + credentials + "}").Restart()
	s.rollcall = nil // its profiles would need the token
	return s, "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("fleet:"+token))
}

func (b *bench) heartbeats(ours, eureka *server) {
	floor := b.startBaseline("empty handler", "floor")
	defer floor.Kill()
	guarded, authorization := b.startGuarded()
	defer guarded.Kill()
	renewAll := func(s *server, headers ...string) job {
		var requests []load.Request
		for _, instance := range ours.Steady {
			requests = append(requests, instance.Heartbeat(headers...))
		}
		return job{s, func() func() int {
			return func() int {
				return load.ClosedLoop(connections, load.For(b.seconds(1)), func(n int) { s.Do(requests[n%len(requests)]) })
			}
		}}
	}
	results := b.takeTurns("heartbeat", 24, renewAll(ours), renewAll(guarded, authorization), renewAll(eureka), renewAll(floor))
	b.add(report.Line{Work: "Heartbeats", Unit: report.PerSecond, Ours: results[0].rate, Peer: "Eureka", Theirs: results[2].rate})
	for i, work := range []string{"CPU per heartbeat", "CPU per heartbeat with a token"} {
		b.add(
			report.Line{Work: work, Unit: report.Seconds, Ours: results[i].cpu, Peer: "Eureka", Theirs: results[2].cpu, Times: 3},
			report.Line{Work: work, Unit: report.Seconds, Ours: results[i].cpu, Peer: floor.name, Theirs: results[3].cpu, Times: 1 / 1.25},
		)
	}
}

// launch starts a server and waits until it is ready, in a way that can be timed.
func (b *bench) launch(r *harness.Server) {
	r.Launch()
	load.Poll(b, time.Millisecond, "a start", func() bool { return r.Get("/readyz").OK() == nil })
}

// restarts times a start after kill -9, and checks that everything came back.
func (b *bench) restarts(s *server) report.Series {
	starts := b.repeat(func() float64 { return b.restart(s) })
	listed, err := s.rollcall.Eureka().Instances()
	harness.Must(b, err)
	if len(listed) != len(s.All()) {
		b.Fatalf("a restart restored %d of %d instances", len(listed), len(s.All()))
	}
	return starts
}
