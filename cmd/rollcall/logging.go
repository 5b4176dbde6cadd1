package main

import (
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"
)

// newLogger writes to standard error. The format is auto, text or json.
func newLogger(level, format string) (*zap.Logger, error) {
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
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), threshold)), nil
}
