package logging

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
)

// The bubbles' clock moves only while every goroutine waits, so these tests measure waiting and not the machine.

func TestABlockedOutputHoldsNoCallerAndItsLossIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log := New(config.Log{}, writer)
		const entries = 3000
		began := time.Now()
		for i := range entries {
			log.Warn(strconv.Itoa(i), zap.String("cause", strings.Repeat("x", 1000)))
		}
		if waited := time.Since(began); waited > 2*longestWait {
			t.Errorf("callers waited for %v", waited)
		}

		var out bytes.Buffer
		go func() { _, _ = io.Copy(&out, reader) }()
		synctest.Wait()
		log.Info("after")
		if err := log.Sync(); err != nil {
			t.Fatal(err)
		}
		writer.Close()
		synctest.Wait()

		size, lines := out.Len(), takeLines(t, &out)
		kept, report, last := lines[:len(lines)-2], lines[len(lines)-2], lines[len(lines)-1]
		for i, written := range kept {
			if written.Message != strconv.Itoa(i) {
				t.Fatalf("line %d is %q", i, written.Message)
			}
		}
		if report.Lost == 0 || len(kept)+report.Lost != entries || last.Message != "after" || size > 2*maxQueuedBytes {
			t.Errorf("%d lines and %d bytes, then %+v and %+v", len(kept), size, report, last)
		}
	})
}

type slowWriter struct{ bytes.Buffer }

func (w *slowWriter) Write(entry []byte) (int, error) {
	time.Sleep(longestWait / 20)
	return w.Buffer.Write(entry)
}

func TestASlowOutputHoldsNoCallerAndIsFlushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out slowWriter
		log := New(config.Log{}, &out)
		began := time.Now()
		for i := range 80 {
			log.Info(strconv.Itoa(i))
		}
		if waited := time.Since(began); waited > 2*longestWait {
			t.Errorf("callers waited for %v", waited)
		}
		if err := log.Sync(); err != nil || len(takeLines(t, &out.Buffer)) != 80 {
			t.Errorf("not all were flushed: %v", err)
		}
	})
}

func TestSyncGivesUpOnABlockedOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		log := New(config.Log{}, writer)
		log.Info("stuck")
		if log.Sync() == nil {
			t.Error("Sync reports a line as written that nobody has read")
		}
	})
}
