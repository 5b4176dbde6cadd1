package harness

import (
	"net/http"
	"sync"
	"time"
)

// Lease is a registered instance that sends heartbeats, and registers again
// when one is answered 404.
type Lease struct {
	Instance

	eureka *Eureka

	mu              sync.Mutex // held through each exchange, so none lands after Pause
	body            string
	paused          bool
	sent, answered  time.Time
	reregistrations int
}

// Register registers an instance and renews it until the test ends.
func (e *Eureka) Register(instance Instance) *Lease {
	e.t.Helper()
	l := &Lease{Instance: instance.withDefaults(), eureka: e, body: instance.JSON(e.t)}
	Must(e.t, l.send(http.MethodPost, l.AppPath(), l.body).OK())

	done := make(chan struct{})
	e.t.Cleanup(func() { close(done) })
	go func() {
		for tick := time.Tick(l.Interval); ; {
			select {
			case <-done:
				return
			case <-tick:
				l.mu.Lock()
				if !l.paused {
					l.renew()
				}
				l.mu.Unlock()
			}
		}
	}()
	return l
}

func (l *Lease) send(method, path, body string) Reply {
	sent := time.Now()
	reply := l.eureka.Do(method, path, body)
	if reply.OK() == nil {
		l.sent, l.answered = sent, time.Now()
	}
	return reply
}

func (l *Lease) renew() Reply {
	reply := l.send(http.MethodPut, l.Path(), "")
	if reply.Status != http.StatusNotFound {
		return reply
	}
	l.reregistrations++
	return l.send(http.MethodPost, l.AppPath(), l.body)
}

// Renew sends a heartbeat now.
func (l *Lease) Renew() Reply {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.renew()
}

// Pause stops the heartbeats, as a crash would. It returns the bounds of the
// lease's deadline: the server saw the last heartbeat between its sending and
// its answer.
func (l *Lease) Pause() (earliest, latest time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = true
	return l.sent.Add(l.Duration), l.answered.Add(l.Duration)
}

// Resume undoes Pause from the next interval on.
func (l *Lease) Resume() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = false
}

// Reregistrations counts the heartbeats that found the lease gone.
func (l *Lease) Reregistrations() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reregistrations
}

// WantNoLeaseLost sends a heartbeat for each lease, and fails the test if any has ever had a 404.
func WantNoLeaseLost(t T, leases ...*Lease) {
	t.Helper()
	for _, lease := range leases {
		Must(t, lease.Renew().OK())
		if lease.Reregistrations() > 0 {
			t.Errorf("%s of %s lost its lease", lease.ID, lease.App)
		}
	}
}

// Cancel stops the heartbeats and deregisters.
func (l *Lease) Cancel() {
	l.eureka.t.Helper()
	l.Pause()
	Must(l.eureka.t, l.eureka.Do(http.MethodDelete, l.Path(), "").OK())
}

// SetStatus changes the instance's own status by registering again.
func (l *Lease) SetStatus(status string) {
	l.eureka.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Status = status
	l.body = l.JSON(l.eureka.t)
	Must(l.eureka.t, l.send(http.MethodPost, l.AppPath(), l.body).OK())
}

// Override sets an operator's status, such as OUT_OF_SERVICE.
func (l *Lease) Override(status string) {
	l.eureka.t.Helper()
	Must(l.eureka.t, l.eureka.Do(http.MethodPut, l.Path()+"/status?value="+status, "").OK())
}

// RemoveOverride undoes Override.
func (l *Lease) RemoveOverride() {
	l.eureka.t.Helper()
	Must(l.eureka.t, l.eureka.Do(http.MethodDelete, l.Path()+"/status", "").OK())
}
