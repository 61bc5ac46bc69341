package logging

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	repeatsPerWindow = 5
	repeatWindow     = 30 * time.Second
	// maxRepeatKeys bounds the limiter's memory. Beyond it, new keys are logged without limit.
	maxRepeatKeys = 20_000
	droppedKey    = "repeats_dropped"
)

// A repeatKey is what makes two entries repeats of each other.
type repeatKey struct {
	level        zapcore.Level
	message      string
	route, where string
}

func (s repeatKey) with(fields []zapcore.Field) repeatKey {
	for _, field := range fields {
		switch field.Key {
		case "route":
			s.route = fieldText(field)
		case "where":
			s.where = fieldText(field)
		}
	}
	return s
}

func fieldText(field zapcore.Field) string {
	if field.Type == zapcore.StringType {
		return field.String
	}
	encoded := zapcore.NewMapObjectEncoder()
	field.AddTo(encoded)
	return fmt.Sprint(encoded.Fields[field.Key])
}

// A tally counts one key's entries in its current window.
type tally struct {
	since            time.Time
	written, dropped int
	// last is the newest dropped entry, which is written in the end with the count.
	last droppedEntry
}

type droppedEntry struct {
	core   zapcore.Core
	entry  zapcore.Entry
	fields []zapcore.Field
}

// flush writes the last dropped entry, with the number of those before it.
func (t *tally) flush() error {
	if t.dropped == 0 {
		return nil
	}
	last, others := t.last, t.dropped-1
	t.dropped, t.last = 0, droppedEntry{}
	if others > 0 {
		last.fields = append(last.fields, zap.Int(droppedKey, others))
	}
	return last.core.Write(last.entry, last.fields)
}

// A limiter is shared by a logger and all that are derived from it.
type limiter struct {
	mu      sync.Mutex
	tallies map[repeatKey]*tally
	swept   time.Time
}

// sweep ends the windows that are over. Entries drive it, so the logger needs no goroutine.
func (l *limiter) sweep(now time.Time) error {
	if now.Sub(l.swept) < time.Second {
		return nil
	}
	l.swept = now
	var err error
	for about, count := range l.tallies {
		if now.Sub(count.since) >= repeatWindow {
			err = errors.Join(err, count.flush())
			delete(l.tallies, about)
		}
	}
	return err
}

// repeatCore differs from zap's sampler in looking at fields, so that one noisy route hides no other.
type repeatCore struct {
	zapcore.Core
	limiter *limiter
	about   repeatKey
}

func limitRepeats(core zapcore.Core) zapcore.Core {
	return &repeatCore{Core: core, limiter: &limiter{tallies: map[repeatKey]*tally{}}}
}

func (c *repeatCore) With(fields []zapcore.Field) zapcore.Core {
	return &repeatCore{Core: c.Core.With(fields), limiter: c.limiter, about: c.about.with(fields)}
}

func (c *repeatCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c *repeatCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if entry.Level == zapcore.DebugLevel || entry.Level > zapcore.ErrorLevel {
		return c.Core.Write(entry, fields)
	}
	about := c.about.with(fields)
	about.level, about.message = entry.Level, entry.Message

	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	err := c.limiter.sweep(entry.Time)
	count := c.limiter.tallies[about]
	if count == nil {
		count = &tally{since: entry.Time}
		if len(c.limiter.tallies) < maxRepeatKeys {
			c.limiter.tallies[about] = count
		}
	}
	if count.written == repeatsPerWindow {
		count.dropped++
		count.last = droppedEntry{core: c.Core, entry: entry, fields: snapshot(fields)}
		return err
	}
	count.written++
	return errors.Join(err, c.Core.Write(entry, fields))
}

// snapshot turns into text the fields that point to memory which their owner may change once the log call returns.
func snapshot(fields []zapcore.Field) []zapcore.Field {
	fields = slices.Clone(fields)
	for i, field := range fields {
		if field.Interface != nil && field.Type != zapcore.ErrorType && field.Type != zapcore.TimeType {
			fields[i] = zap.String(field.Key, fieldText(field))
		}
	}
	return fields
}

func (c *repeatCore) Sync() error {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	var err error
	for _, count := range c.limiter.tallies {
		err = errors.Join(err, count.flush())
	}
	return errors.Join(err, c.Core.Sync())
}
