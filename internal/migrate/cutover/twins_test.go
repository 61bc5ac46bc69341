package cutover

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/migrate/handover"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// publishWritten publishes a library's message for each word. Those of the same word are twins.
func (w *world) publishWritten(words string) {
	topic := sha256.Sum256([]byte(topicName))
	for value := range strings.FieldsSeq(words) {
		record := fmt.Sprintf("1.%s.%016s", base64.RawURLEncoding.EncodeToString(topic[:6]), value)
		w.request(&pubsubpb.PubsubMessage{Data: []byte(value), OrderingKey: "k", Attributes: map[string]string{"key": "k", "ferry_record": record}})
		w.inTransit = append(w.inTransit, value)
	}
}

// arrive publishes those messages, and has the bridge copy them to a partition and pass them there.
func (w *world) arrive(partition int, words string) {
	w.publishWritten(words)
	w.receive(partition)
	w.bridge()
}

// copyAgain is what a bridge does that has crashed on its way to Kafka.
func (w *world) copyAgain(records ...*kgo.Record) {
	for _, r := range records {
		w.write(&kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
	}
	w.bridge()
}

// outcome sets the figures beside what the subscriber gets, and what a library's filter lets it handle.
func (w *world) outcome(done Subscription) string {
	consumed, identifier := w.entry().Consumed, handover.NewIdentifier(w.target.Links[0])
	var gets, handles []string
	for _, message := range w.Drain(billing) {
		value := string(message.GetData())
		gets = append(gets, value)
		if !dropper(consumed)(identifier.Message(message)) && !slices.Contains(handles, value) {
			handles = append(handles, value)
		}
	}
	return fmt.Sprintf("gets %s, handles %s, %d repeats, %d uncovered, %d unmatched", gets, handles, done.Repeats, consumed.Uncovered, done.Unmatched)
}

func TestTheLastCopyOfARecordDecides(t *testing.T) {
	t.Parallel()
	cases := map[string]func(*testing.T){}
	for name, c := range map[string]struct {
		setup
		history func(*world)
		want    string
	}{
		"a retry of which the group has consumed a part": {
			history: func(w *world) { w.arrive(0, "A B A B"); w.consume(3) },
			want:    "gets [B A B], handles [B], 3 repeats, 2 uncovered, 0 unmatched",
		},
		"a retry of which it has consumed all": {
			history: func(w *world) { w.arrive(0, "A B A B"); w.consume(4) },
			want:    "gets [], handles [], 0 repeats, 0 uncovered, 0 unmatched",
		},
		"a consumed record's twin behind a newer record": {
			history: func(w *world) { w.arrive(0, "D E D E"); w.consume(1) },
			want:    "gets [D E D E], handles [D E], 2 repeats, 2 uncovered, 0 unmatched",
		},
		"a consumed twin that is held after the first was acked": {
			setup:   setup{heldKeys: true},
			history: func(w *world) { w.arrive(0, "D"); w.arrive(1, "E"); w.arrive(0, "D"); w.consume(2, 0) },
			want:    "gets [E D], handles [E], 1 repeats, 0 uncovered, 0 unmatched",
		},
		"a bridge's crash": {
			history: func(w *world) { w.arrive(0, "A B"); w.copyAgain(w.log[0]...); w.consume(3) },
			want:    "gets [B], handles [B], 1 repeats, 1 uncovered, 0 unmatched",
		},
		"copies in two partitions": {
			history: func(w *world) { w.arrive(0, "A"); w.arrive(1, "A B"); w.arrive(2, "B"); w.consume(0, 2, 0) },
			want:    "gets [A A B B], handles [A B], 4 repeats, 4 uncovered, 0 unmatched",
		},
	} {
		cases[name] = func(t *testing.T) {
			c.both = true
			w := newWorld(t, c.setup)
			c.history(w)
			rig.Equal(t, "outcome", w.outcome(w.cutOver(Options{})), c.want)
		}
	}
	together(t, cases)
}

func TestTwinsThatComeWhileItWaits(t *testing.T) {
	t.Parallel()
	const lateCopy = "later copy in Kafka"
	// This returns once the group has consumed A, and that is acked.
	start := func(t *testing.T, words string) *waiting {
		w := newWorld(t, setup{both: true})
		w.arrive(0, words)
		w.consume(1, 0, 0)
		return startWaiting(w, 500*time.Millisecond)
	}
	together(t, map[string]func(*testing.T){
		"behind a held message": func(t *testing.T) {
			c := start(t, "A B")
			c.arrive(0, "A")
			done := c.stop()
			rig.Equal(t, "outcome", c.outcome(done), "gets [B A], handles [B A], 1 repeats, 1 uncovered, 0 unmatched")
			rig.Equal(t, "noted", strings.Contains(fmt.Sprint(done.Notes), lateCopy), false)
		},
		"before Kafka has its copy": func(t *testing.T) {
			c := start(t, "A")
			c.publishWritten("A")
			rig.Eventually(t, "the twin is acked", func() bool { return c.PubSub.Backlog(billing) == 0 })
			c.receive(0)
			c.bridge()
			done := c.stop()
			rig.Equal(t, "outcome", c.outcome(done), "gets [], handles [], 0 repeats, 0 uncovered, 0 unmatched")
			rig.Equal(t, "noted", strings.Contains(fmt.Sprint(done.Notes), lateCopy), true)
		},
		"a copy of a message that is acked": func(t *testing.T) {
			c := start(t, "A")
			c.copyAgain(c.log[0][0])
			done := c.stop()
			rig.Equal(t, "outcome", c.outcome(done), "gets [], handles [], 0 repeats, 0 uncovered, 0 unmatched")
			rig.Equal(t, "noted", strings.Contains(fmt.Sprint(done.Notes), lateCopy), true)
		},
	})
}

func TestIDsCoverNothingWhereTheBridgeIsPushedUnwrapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{both: true})
	settings := &w.target.Links[0].Route.PubSub // The config allows it only one way, and the world needs both.
	settings.Delivery, settings.Unwrapped = config.Push, true
	w.arrive(0, "A")
	w.arrive(1, "B")
	w.consume(0, 1)
	done := w.cutOver(Options{})
	if consumed := w.entry().Consumed; done.Repeats != 1 || consumed.Uncovered != 1 {
		t.Errorf("%d repeats, and %+v", done.Repeats, consumed)
	}
}
