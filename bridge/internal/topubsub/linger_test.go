package topubsub

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/mapping"
)

// lingering runs a test on the model's partition, in fake time. Its requests are never answered, so calls has them all.
func lingering(t *testing.T, linger time.Duration, test func(*model)) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(t, 0, map[string]bool{})
		defer m.stop()
		m.p.route.Config.Linger = linger
		m.commitNow() // a partition reads nothing before its first commit
		test(m)
	})
}

// write adds records to the log, and lets the partition fetch once. An empty key is none.
func (m *model) write(keys ...string) {
	for _, key := range keys {
		record := &kgo.Record{Topic: "orders", Offset: int64(len(m.log)), Timestamp: time.Now(), Value: []byte(strconv.Itoa(len(m.log)))}
		if key != "" {
			record.Key = []byte(key)
		}
		m.log = append(m.log, record)
	}
	m.fetch()
}

func (m *model) sent() (requests, records int) {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.calls {
		records += len(c.messages)
	}
	return len(m.calls), records
}

func (m *model) requireSent(what string, want int) {
	m.t.Helper()
	_, records := m.sent()
	rig.Equal(m.t, "records sent "+what, records, want)
}

func TestUnorderedRecordsShareARequestInEachLinger(t *testing.T) {
	const linger = 20 * time.Millisecond
	lingering(t, linger, func(m *model) {
		for n := range 150 { // as when another route has the broker polled every millisecond
			m.write("")
			if _, records := m.sent(); n+1-records > int(linger/time.Millisecond) {
				t.Fatalf("only %d of %d records were sent", records, n+1)
			}
			time.Sleep(time.Millisecond)
		}
		time.Sleep(linger)
		m.requireSent("once the traffic has stopped", 150)
		requests, _ := m.sent()
		rig.Equal(t, "requests", requests, 11)
	})
}

func TestWithoutALingerNothingWaits(t *testing.T) {
	lingering(t, 0, func(m *model) {
		for n := range 5 {
			m.write("")
			m.requireSent("at once", n+1)
		}
		rig.Equal(t, "linger in the broker", m.p.Demand().Linger, 0)
	})
}

func TestALoneRecordDoesNotLinger(t *testing.T) {
	lingering(t, time.Second/2, func(m *model) {
		for n := range 3 {
			m.write("")
			m.requireSent("at once", n+1)
			time.Sleep(time.Second / 2)
		}
	})
}

func TestABacklogDoesNotLinger(t *testing.T) {
	lingering(t, time.Second/2, func(m *model) {
		m.write(make([]string, 25)...)
		m.requireSent("of the first page", 10)
		m.fetch()
		m.requireSent("of two pages", 20)
	})
}

func TestADrainDoesNotLinger(t *testing.T) {
	lingering(t, time.Second/2, func(m *model) {
		m.write("")
		m.write("", "key")
		m.requireSent("while one lingers", 2)
		m.locked(func() { m.p.beginDrain() })
		m.requireSent("in the drain", 3)
	})
}

func TestARewindForgetsWhatLingered(t *testing.T) {
	lingering(t, time.Second/2, func(m *model) {
		m.write("")
		m.answer(true, nil)
		m.check()
		m.write("")
		m.locked(m.p.rewind)
		time.Sleep(time.Second)
		m.requireSent("from before the rewind", 0)
		m.fetch()
		m.requireSent("once read again", 1)
	})
}

func TestOrderedRecordsLingerHalfAsLongInTheBroker(t *testing.T) {
	lingering(t, 10*time.Millisecond, func(m *model) {
		rig.Equal(t, "ordered", m.p.Demand().Linger, 5*time.Millisecond)
		m.p.route.Config.Ordering = mapping.OrderNone
		rig.Equal(t, "unordered", m.p.Demand().Linger, 10*time.Millisecond)
	})
}
