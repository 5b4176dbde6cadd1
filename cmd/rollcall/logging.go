package main

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
)

// newLogger writes to standard error, or to a buffer in front of it. The format is auto, text or json.
func newLogger(stderr io.Writer, level, format string) (*zap.Logger, error) {
	threshold, err := zapcore.ParseLevel(level)
	if err != nil {
		return nil, err
	}
	style := zap.NewProductionEncoderConfig()
	style.EncodeTime, style.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(style)
	if format == "text" || format == "auto" && term.IsTerminal(int(os.Stderr.Fd())) {
		style.EncodeTime, style.EncodeLevel = zapcore.TimeEncoderOfLayout("15:04:05.000"), zapcore.CapitalLevelEncoder
		style.ConsoleSeparator = "  "
		encoder = zapcore.NewConsoleEncoder(style)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(stderr), threshold)), nil
}

// surviveClosedLog lets a long-running command shut down in order after its log's reader has gone, as `tee` does
// on Ctrl-C. Unlike an ignored signal, a handled one is not inherited by children.
func surviveClosedLog() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// buffered spares a system call for each line. It must be stopped.
func buffered(stderr io.Writer) *zapcore.BufferedWriteSyncer {
	return &zapcore.BufferedWriteSyncer{WS: zapcore.AddSync(bestEffort{stderr}), Size: 64 << 10, FlushInterval: 100 * time.Millisecond}
}

// bestEffort hides a failed write, after which a buffer would never write again. It hides Sync too, or each flush
// to a file would wait for the disk.
type bestEffort struct{ io.Writer }

func (w bestEffort) Write(lines []byte) (int, error) {
	_, _ = w.Writer.Write(lines) // there is nowhere left to report a failure
	return len(lines), nil
}
