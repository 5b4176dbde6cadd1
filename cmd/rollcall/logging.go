package main

import (
	"io"
	"os"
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

// bufferStderr spares a system call for each line. It must be stopped.
func bufferStderr() *zapcore.BufferedWriteSyncer {
	withoutSync := struct{ io.Writer }{os.Stderr} // or each flush to a file would wait for the disk
	return &zapcore.BufferedWriteSyncer{WS: zapcore.AddSync(withoutSync), Size: 64 << 10, FlushInterval: 100 * time.Millisecond}
}
