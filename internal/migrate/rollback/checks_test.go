package rollback

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub/scratch"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

func (w *world) offsets(topic string) []int64 { return w.Committed(billing, topic) }

// ahead is what the Kafka group would read now.
func (w *world) ahead() (records []*kgo.Record) {
	offsets := map[string][]int64{"orders": w.offsets("orders"), "clicks": w.offsets("clicks")}
	for _, r := range w.records {
		if r.Offset >= offsets[r.Topic][r.Partition] {
			records = append(records, r)
		}
	}
	return records
}

func (w *world) wantNothingSkipped() {
	w.t.Helper()
	coming := map[string]bool{}
	for _, r := range w.ahead() {
		coming[string(r.Value)] = true
	}
	for number := 1; number <= w.values; number++ {
		if value := fmt.Sprint("v", number); !w.consumed[value] && !w.acked[value] && !coming[value] {
			w.t.Fatalf("%s is skipped: the offsets are %v", value, w.offsets("orders"))
		}
	}
}

func (w *world) wantOffsets(topic string, want ...int64) {
	w.t.Helper()
	if got := w.offsets(topic); fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("the offsets of %s are %v, want %v", topic, got, want)
	}
}

func (w *world) wantPhase(want state.Phase) {
	w.t.Helper()
	entries, err := w.client.Read(w.t.Context(), w.targets)
	rig.Must(w.t, err)
	for name, entry := range entries {
		if entry.Phase != want {
			w.t.Errorf("%s is %s, want %s", name, entry.Phase, want)
		}
	}
}

func (w *world) wantNothingLeftBehind() {
	w.t.Helper()
	const project = "projects/" + sandbox.Project
	snapshots, err := w.Subscriptions.ListSnapshots(w.t.Context(), &pubsubpb.ListSnapshotsRequest{Project: project})
	rig.Must(w.t, err)
	if left := snapshots.GetSnapshots(); len(left) > 0 {
		w.t.Errorf("left behind: %v", left)
	}
	subscriptions, err := w.Subscriptions.ListSubscriptions(w.t.Context(), &pubsubpb.ListSubscriptionsRequest{Project: project})
	rig.Must(w.t, err)
	for _, sub := range subscriptions.GetSubscriptions() {
		if scratch.Is(sub.GetName()) {
			w.t.Errorf("left behind: %s", sub.GetName())
		}
	}
}

// wantDoubt wants a run to end unsure, with exit code 3 and nothing changed.
func (w *world) wantDoubt(t *testing.T, options Options, words ...string) {
	t.Helper()
	look := func() string {
		entries, err := w.client.Read(t.Context(), w.targets)
		rig.Must(t, err)
		stored, err := json.Marshal(entries) // An entry has pointers.
		rig.Must(t, err)
		return fmt.Sprint(string(stored), w.offsets("orders"), w.offsets("clicks"))
	}
	before := look()
	planned, err := w.attempt(t.Context(), options)
	if !errors.Is(err, ErrUnsure) || problem.ExitCode(err) != 3 {
		t.Fatalf("got %v, want a doubt", err)
	}
	wantText(t, err.Error(), append(words, "--to-cutover")...)
	if outcome, _ := planned.Outcome(); outcome != OutcomeUnsure {
		t.Errorf("the outcome is %s", outcome)
	}
	if after := look(); after != before {
		t.Errorf("it changed\n%s to\n%s", before, after)
	}
}

func wantText(t *testing.T, got string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(got, word) {
			t.Errorf("%q lacks %q", got, word)
		}
	}
}

func wantOverlap(t *testing.T, done *Plan, least, most int64) {
	t.Helper()
	if got, want := done.Overlap(), (Overlap{Least: least, Most: most}); got != want {
		t.Errorf("the overlap is %+v, want %+v", got, want)
	}
}
