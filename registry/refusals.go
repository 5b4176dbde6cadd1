package registry

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
)

// refusalMemory is how long a refused record is reported, and how often refusals are logged.
const refusalMemory = time.Minute

// Refusals reports the replicated records that a backend could not adopt. Its zero value needs a Log.
type Refusals struct {
	Log *zap.Logger

	mu           sync.Mutex
	cause        error
	at, loggedAt time.Time
}

// Note takes the outcome of adopting a record, which may be nil.
func (r *Refusals) Note(key Key, origin Origin, err error) {
	if err == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cause, r.at = err, time.Now(); time.Since(r.loggedAt) > refusalMemory {
		r.loggedAt = r.at
		r.Log.Warn("refusing a replicated record", zap.String("app", fmt.Sprintf("%.80s", key.App)), zap.String("from", origin.Addr), zap.Error(err))
	}
}

// Problem is empty unless a record has been refused lately.
func (r *Refusals) Problem() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > refusalMemory {
		return ""
	}
	return "a replicated record was refused: " + r.cause.Error()
}
