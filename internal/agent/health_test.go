package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

func TestStatusFollowsChecks(t *testing.T) {
	// A check a second: + passes, - fails, and ~ hangs until its timeout.
	for checks, want := range map[string][]string{
		"+":        {"UP at 0s"},
		"-----+":   {"STARTING at 0s", "UP at 5s"},
		"+--+--+":  {"UP at 0s"},
		"+-----++": {"UP at 0s", "DOWN at 3s", "UP at 6s"},
		"+~~~":     {"UP at 0s", "DOWN at 3.5s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(len(checks))*time.Second-time.Millisecond)
			defer cancel()
			statuses := health{interval: time.Second, timeout: time.Second / 2, check: func(ctx context.Context) error {
				switch checks[time.Since(start)/time.Second] {
				case '+':
					return nil
				case '~':
					<-ctx.Done()
				}
				return errors.New("unwell")
			}}.watch(ctx, zap.NewNop())

			var got []string
			for ctx.Err() == nil {
				select {
				case status := <-statuses:
					got = append(got, fmt.Sprintf("%s at %v", status, time.Since(start)))
				case <-ctx.Done():
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("checks %s gave %q, want %q", checks, got, want)
			}
		})
	}
}
