package cutover

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
)

func init() { seeded.Rapid(12) }

func TestNoHistoryMakesItSkip(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		minutes := func(label string, least, most int) time.Duration {
			return time.Duration(rapid.IntRange(least, most).Draw(t, label)) * time.Minute
		}
		serverSkew := minutes("server skew", -90, 90)
		w := newWorld(t, setup{
			batched: rapid.Bool().Draw(t, "batched"), heldKeys: rapid.Bool().Draw(t, "held keys"),
			both: rapid.Bool().Draw(t, "both"), unordered: rapid.Bool().Draw(t, "unordered"),
			noRetention: rapid.IntRange(0, 4).Draw(t, "retention") == 4, replicaSkew: minutes("replica skew", -90, 90),
		})
		w.PubSub.SetClockSkew(serverSkew)
		keys, mayBlock := rapid.IntRange(0, 5).Draw(t, "keys"), w.batched
		for range rapid.IntRange(5, 30).Draw(t, "events") {
			p := rapid.IntRange(0, partitions-1).Draw(t, "partition")
			switch event := rapid.IntRange(0, 7).Draw(t, "event"); {
			case event == 7: // a crash just after a commit that came too early
				w.send(p, rapid.IntRange(0, w.published[p]).Draw(t, "again from"), w.published[p])
				mayBlock = true
			case event == 6 && w.both:
				w.receive(p)
			case event == 5 && w.both: // a publisher's retry, or a crash on the way to Kafka
				words := fmt.Sprintf("%s %s", w.nextValue(), w.nextValue())
				w.publishWritten(words)
				w.receive(p)
				if rapid.Bool().Draw(t, "retry") {
					w.arrive(rapid.SampledFrom([]int{p, p, 0}).Draw(t, "twins' partition"), words)
				} else {
					w.copyAgain(w.log[p][len(w.log[p])-2:]...)
				}
				mayBlock = true
			case event >= 3 && w.both:
				w.publishTogether(rapid.IntRange(1, 6).Draw(t, "messages"))
				if rapid.Bool().Draw(t, "copied at once") {
					w.receive(p)
					w.bridgeTo(p, len(w.log[p]))
				}
				mayBlock = true // the key spans partitions, so it too can have a consumed record behind an unconsumed one
			default:
				w.produce(p, rapid.IntRange(1, 12).Draw(t, "records"), keys)
				w.bridgeTo(p, rapid.IntRange(w.published[p], len(w.log[p])).Draw(t, "bridged to"))
				w.wait(minutes("pause", 0, 60))
			}
		}
		var offsets []int
		for p := range partitions {
			offsets = append(offsets, w.published[p]-rapid.IntRange(0, w.published[p]+1).Draw(t, "lag"))
		}
		if w.both && rapid.Bool().Draw(t, "stops among moved messages") {
			p := rapid.IntRange(0, partitions-1).Draw(t, "their partition")
			if rapid.Bool().Draw(t, "they are twins") {
				w.publishWritten("A B C A B C")
			} else {
				w.publishTogether(6)
			}
			w.receive(p)
			w.bridgeTo(p, len(w.log[p]))
			offsets[p], mayBlock = w.published[p]-rapid.IntRange(1, 5).Draw(t, "of them unconsumed"), true
		}
		w.consume(offsets...)

		timing, delay := quickTiming(), time.Duration(rapid.IntRange(0, 50).Draw(t, "seek delay"))*time.Millisecond
		timing.Settle += delay
		w.PubSub.SetSeekDelay(delay)
		w.PubSub.SetHook(func(call pubsubd.Call) pubsubd.Fault {
			if call.Method == pubsubd.MethodStreamingPull {
				w.PubSub.AdvanceClock(0) // a busy machine must not make a seek later than its delay
			}
			return pubsubd.Fault{}
		})
		w.PubSub.SetSeekImprecision(time.Duration(rapid.IntRange(-20, 20).Draw(t, "imprecision")) * time.Second)
		done := w.cutOver(Options{Timing: timing})
		w.bridge()
		w.expectDelivery(done.Repeats)
		_, once := w.copies()
		halfConsumed := false
		for p, records := range w.log {
			halfConsumed = halfConsumed || slices.ContainsFunc(records[w.offsets[p]:], func(r *kgo.Record) bool { return once[string(r.Value)] })
		}
		if halfConsumed {
			return
		}
		if consumed := w.entry().Consumed; consumed.Uncovered != 0 {
			t.Fatalf("a subscriber could have dropped every repeat: %+v", consumed)
		}
		if done.Repeats > 0 && (w.unordered || !mayBlock) {
			t.Fatalf("it could have been exact: %+v", done)
		}
	})
}
