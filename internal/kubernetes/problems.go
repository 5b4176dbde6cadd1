package kubernetes

import (
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// problems holds what is wrong just now, by subject. It logs each cause when it first appears.
type problems struct {
	log *zap.Logger

	mu     sync.Mutex
	causes map[string]string
	since  time.Time
}

// set clears the subject's problem if err is nil.
func (p *problems) set(subject string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		if _, had := p.causes[subject]; had && len(p.causes) == 1 {
			p.log.Info("the problem with Kubernetes has ended")
		}
		delete(p.causes, subject)
		return
	}
	if len(p.causes) == 0 {
		p.causes, p.since = map[string]string{}, time.Now()
	}
	if p.causes[subject] != err.Error() {
		p.causes[subject] = err.Error()
		p.log.Warn("problem with Kubernetes", zap.String("subject", subject), zap.Error(err))
	}
}

// lines has one for each subject, in order.
func (p *problems) lines() (lines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, subject := range slices.Sorted(maps.Keys(p.causes)) {
		lines = append(lines, subject+": "+p.causes[subject])
	}
	return lines
}

// first returns one cause, and how long there has been any. The cause is empty if there is none.
func (p *problems) first() (cause string, lasted time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.causes) == 0 {
		return "", 0
	}
	return p.causes[slices.Min(slices.Collect(maps.Keys(p.causes)))], time.Since(p.since)
}
