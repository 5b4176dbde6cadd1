package metrics

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

func TestEachSampleCoversOnlyItsOwnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go m.Run(ctx)
		next := func(wait time.Duration) []Sample {
			time.Sleep(wait)
			synctest.Wait()
			history, _ := m.History(ctx, nil)
			return history.Samples
		}
		next(0)
		m.heartbeats.Add(50)
		m.Acknowledged(snapshot.Endpoints, 3*time.Second)
		for range 9 {
			m.Acknowledged(snapshot.Endpoints, 3*time.Millisecond)
		}
		if s := next(sampleInterval)[0]; s.HeartbeatsPerSecond != 10 || s.MedianAck < 0.002 || s.MedianAck > 0.004 || s.SlowAck < 2 || s.SlowAck > 4.1 {
			t.Errorf("the busy interval: %+v", s)
		}
		if s := next(sampleInterval)[1]; s != (Sample{At: s.At}) {
			t.Errorf("the idle interval: %+v", s)
		}
		if kept := len(next(time.Hour)); kept != samplesKept {
			t.Errorf("%d samples are kept", kept)
		}
	})
}
