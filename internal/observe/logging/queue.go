package logging

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	maxQueuedBytes = 1 << 20
	// A caller waits at most longestWait for a slow output. In the long run, callers spend only
	// one part in waitShare of the time waiting.
	longestWait = time.Second
	waitShare   = 100
	// flushTimeout is how long a blocked output can delay an exit.
	flushTimeout = 5 * time.Second
)

// A queue keeps a blocked output from blocking those who log, since they hold locks that records need.
// While the output keeps up, a line is out when Write returns: so it precedes a prompt, and survives a crash.
type queue struct {
	out     io.Writer
	encoder zapcore.Encoder

	// writing guards the time that callers may yet spend waiting, which was last topped up at credited.
	writing  sync.Mutex
	credit   time.Duration
	credited time.Time

	mu            sync.Mutex
	lines         [][]byte
	size, dropped int
	// drained is closed once all is written. It is nil while nothing drains.
	drained chan struct{}
}

func newQueue(out io.Writer, encoder zapcore.Encoder) *queue {
	return &queue{out: out, encoder: encoder, credit: longestWait, credited: time.Now()}
}

// Write takes one whole entry.
func (q *queue) Write(line []byte) (int, error) {
	q.writing.Lock()
	defer q.writing.Unlock()
	drained, now := q.add(line), time.Now()
	q.credit, q.credited = min(longestWait, q.credit+now.Sub(q.credited)/waitShare), now
	if q.credit > 0 {
		await(drained, q.credit)
		q.credit -= time.Since(now)
	}
	return len(line), nil
}

func (q *queue) add(line []byte) (drained <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size >= maxQueuedBytes {
		q.dropped++
	} else {
		q.lines, q.size = append(q.lines, bytes.Clone(line)), q.size+len(line)
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return q.drained
}

// drain ends when the queue is empty, so the logger needs no closing. A failed write has nowhere to be reported.
func (q *queue) drain() {
	for lines, dropped := q.take(); len(lines) > 0; lines, dropped = q.take() {
		for _, line := range lines {
			_, _ = q.out.Write(line)
		}
		if dropped == 0 {
			continue
		}
		entry := zapcore.Entry{Level: zapcore.WarnLevel, Time: time.Now(), Message: "log lines were dropped, as stderr was not read fast enough"}
		if report, err := q.encoder.EncodeEntry(entry, []zapcore.Field{zap.Int("lines_dropped", dropped)}); err == nil {
			_, _ = q.out.Write(report.Bytes())
			report.Free()
		}
	}
}

// take returns the queued lines, and the number of those dropped after them. With no lines, the draining is over.
func (q *queue) take() (lines [][]byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.lines, q.dropped
	q.lines, q.size, q.dropped = nil, 0, 0
	if len(lines) == 0 {
		close(q.drained)
		q.drained = nil
	}
	return lines, dropped
}

// Sync waits until all is written. It calls no fsync, which fails on a pipe or terminal.
func (q *queue) Sync() error {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil && !await(drained, flushTimeout) {
		return errors.New("the log's output is blocked")
	}
	return nil
}

func await(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
