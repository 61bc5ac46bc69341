package rollback

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
	"github.com/topicferry/topicferry/internal/store/state"
)

func init() { seeded.Rapid(25) }

func TestNothingUnackedIsSkippedAndTheOverlapIsTrue(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		ordered := rapid.Bool().Draw(t, "ordered")
		w := newWorld(t, route(config.Both, "", fmt.Sprintf("ordered: %t", ordered)))
		w.PubSub.SetClockSkew(time.Duration(rapid.IntRange(-120, 120).Draw(t, "skew")) * time.Minute)
		w.PubSub.SetSeekDelay(rapid.SampledFrom([]time.Duration{0, 60 * time.Millisecond, 200 * time.Millisecond}).Draw(t, "seek delay"))
		w.fill("orders", rapid.IntRange(0, 5).Draw(t, "before the cutover"))
		w.cutOver(state.OnPubSub)
		cutover := w.ends("orders")

		twins := map[string]bool{}
		for range rapid.IntRange(0, 40).Draw(t, "records") {
			partition, key := rapid.Int32Range(0, partitions-1).Draw(t, "partition"), fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "key"))
			copies := 1 + rapid.IntRange(0, 9).Draw(t, "duplicate")/9
			switch side := rapid.IntRange(0, 7).Draw(t, "side"); {
			case side == 7: // a publisher's retry
				first, second := string(w.nextValue()), string(w.nextValue())
				for _, value := range []string{first, second, first, second} {
					w.carry(w.bearWritten(key, value), partition)
					twins[value] = true
				}
			case side < 3:
				message := w.bear(key)
				for range copies {
					w.carry(message, partition)
				}
			default:
				request := make([]*kgo.Record, rapid.IntRange(1, 3).Draw(t, "request"))
				for i := range request {
					request[i] = w.produce("orders", partition, key)
				}
				for range copies {
					w.publish(request...)
				}
			}
		}
		// The bridge may have died before its last commit, and then records pile up that it has not published.
		committed, stopped := w.ends("orders"), rapid.IntRange(0, 3).Draw(t, "bridge") == 3
		if stopped {
			for partition, end := range committed {
				committed[partition] = rapid.Int64Range(0, end).Draw(t, "commit")
				w.produce("orders", int32(partition), "late")
			}
		}
		w.commitBridge("orders", committed...)
		// A key can stop between two copies of a value, which leaves one acked and one not.
		share, wanted := rapid.IntRange(0, 10).Draw(t, "share left"), map[string]bool{}
		for _, r := range w.records {
			wanted[string(r.Value)] = rapid.IntRange(0, 9).Draw(t, "ack") >= share
		}
		stopsAtTwins, ackedOnce := rapid.Bool().Draw(t, "stops at twins"), map[string]bool{}
		w.subscribe(func(value string) bool {
			if ackedOnce[value] && stopsAtTwins {
				return false
			}
			ackedOnce[value] = twins[value] && wanted[value]
			return wanted[value]
		})

		done := w.rollBack(Options{}).Subscriptions[0]
		if strings.Contains(fmt.Sprint(done.Warnings), "still acking") {
			t.Fatalf("nobody acks: %s", done.Warnings)
		}
		// What Pub/Sub would deliver again also has the acked part of a request.
		waiting := map[string]bool{}
		for _, message := range w.Drain(subscription) {
			waiting[string(message.GetData())] = true
		}
		for _, p := range done.Partitions {
			want, overlap, halfAcked := max(cutover[p.Number], committed[p.Number]), int64(0), int64(0)
			inPartition := func(r *kgo.Record, from int64) bool { return r.Partition == p.Number && r.Offset >= from }
			for _, r := range w.records {
				if inPartition(r, cutover[p.Number]) && (!w.acked[string(r.Value)] || waiting[string(r.Value)]) {
					want = min(want, r.Offset)
				}
			}
			for _, r := range w.records {
				if inPartition(r, want) && w.acked[string(r.Value)] {
					overlap++
				} else if inPartition(r, want) && ackedOnce[string(r.Value)] {
					halfAcked++
				}
			}
			exact := !stopped && !ordered && len(twins) == 0
			if set := w.offsets("orders")[p.Number]; set != want || p.Offset != want || overlap < p.Least || overlap+halfAcked > p.Most || exact && p.Least != p.Most {
				t.Fatalf("set offset %d and said %+v; want offset %d and overlap %d to %d", set, *p, want, overlap, overlap+halfAcked)
			}
		}
	})
}
