package agent

import (
	"errors"
	"os"
	"time"

	"go.uber.org/zap"
)

// child is never made on Windows, which has no signal for a graceful stop.
type child struct {
	exited   chan struct{}
	exitCode int
}

func startChild([]string) (*child, error) {
	return nil, errors.New("on Windows the agent cannot run a command: start the service separately")
}

func (*child) stop(time.Duration, <-chan os.Signal, *zap.Logger) int { return 0 }
