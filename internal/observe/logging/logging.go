// Package logging builds the process's logger.
package logging

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/ui/terminal"
)

// New returns a logger that writes to out: text for people, or JSON that Cloud Logging understands.
//
// Above debug level, repeats are limited. Entries are repeats when they share their level, message and the
// fields "route" and "where". If out blocks, entries are queued, and beyond the queue dropped and counted.
// Call Sync before exiting, to write the queue and the counts of those last dropped.
func New(settings config.Log, out io.Writer) *zap.Logger {
	level, err := zapcore.ParseLevel(settings.Level)
	if err != nil {
		level = zapcore.InfoLevel
	}
	encoder := jsonEncoder()
	if settings.Format == "text" || settings.Format != "json" && terminal.IsOutput(out) {
		encoder, out = textEncoder(), safeWriter{out}
	}
	sink := newQueue(out, encoder)
	return zap.New(limitRepeats(zapcore.NewCore(encoder, sink, level)), zap.ErrorOutput(sink))
}

func jsonEncoder() zapcore.Encoder {
	return zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		LevelKey:       "severity",
		TimeKey:        "time",
		NameKey:        "logger",
		MessageKey:     "message",
		EncodeLevel:    encodeSeverity,
		EncodeDuration: zapcore.StringDurationEncoder,
		EncodeTime: func(t time.Time, out zapcore.PrimitiveArrayEncoder) {
			out.AppendString(t.UTC().Format(time.RFC3339Nano))
		},
	})
}

// encodeSeverity uses the names of Cloud Logging's LogSeverity.
func encodeSeverity(level zapcore.Level, out zapcore.PrimitiveArrayEncoder) {
	switch {
	case level == zapcore.WarnLevel:
		out.AppendString("WARNING")
	case level > zapcore.ErrorLevel:
		out.AppendString("CRITICAL")
	default:
		out.AppendString(level.CapitalString())
	}
}

func textEncoder() zapcore.Encoder {
	return zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		LevelKey:         "level",
		TimeKey:          "time",
		NameKey:          "logger",
		MessageKey:       "message",
		EncodeLevel:      zapcore.CapitalLevelEncoder,
		EncodeTime:       zapcore.TimeEncoderOfLayout("15:04:05.000"),
		EncodeDuration:   zapcore.StringDurationEncoder,
		ConsoleSeparator: "  ",
	})
}

// safeWriter escapes what zap's console encoder lets through, since entries quote keys and servers' messages.
// zap writes one whole entry per call.
type safeWriter struct{ out io.Writer }

func (w safeWriter) Write(entry []byte) (int, error) {
	line := string(entry[:len(entry)-len(zapcore.DefaultLineEnding)])
	if _, err := io.WriteString(w.out, terminal.Safe(line)+zapcore.DefaultLineEnding); err != nil {
		return 0, err
	}
	return len(entry), nil
}
