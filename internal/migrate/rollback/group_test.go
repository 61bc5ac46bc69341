package rollback

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
	"github.com/topicferry/topicferry/internal/store/state"
)

// amend changes the stored entry of the subscription.
func (w *world) amend(change func(*state.Handover)) {
	entries, err := w.client.Read(w.t.Context(), w.targets)
	rig.Must(w.t, err)
	entry := entries[subscription]
	change(&entry)
	rig.Must(w.t, w.client.Write(w.t.Context(), map[string]state.Handover{subscription: entry}))
}

func TestAnUnfinishedCutoverIsCalledOffWhileTheGroupRuns(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*state.Handover){
		"with stale offsets": func(*state.Handover) {},
		"without offsets":    func(entry *state.Handover) { entry.Topics = nil },
		"positioned":         func(entry *state.Handover) { entry.Positioned = true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, pushed)
			w.fill("orders", 4)
			w.cutOver(state.CuttingOver)
			w.amend(change)
			w.fill("orders", 4)
			w.Commit(billing, "orders", 3, 2)
			w.consumed["v5"] = true
			w.Join(billing, "orders")

			// The second run finds the phase rolling-back, and must still know where that came from.
			if _, err := w.attempt(w.cancelAtKafkaWrite(2, false), Options{}); err == nil {
				t.Fatal("the first run was not interrupted")
			}
			w.wantPhase(state.RollingBack)
			done := w.rollBack(Options{ToCutover: true})
			w.wantOffsets("orders", 3, 2)
			warned := strings.Contains(fmt.Sprint(done.Subscriptions[0].Warnings), "delivery may have begun")
			if done.SetsOffsets() || warned != (name == "positioned") || w.PubSub.SnapshotStats().Taken > 0 {
				t.Errorf("%+v, with %+v", done.Subscriptions[0], w.PubSub.SnapshotStats())
			}
		})
	}
}

func TestCallingOffGivesNoOffsetsToAGroupWithoutAny(t *testing.T) {
	t.Parallel()
	w := newWorld(t, oneWay)
	w.fill("orders", 4)
	w.cutOver(state.CuttingOver)
	_, err := w.Admin.DeleteGroup(t.Context(), billing)
	rig.Must(t, err)
	done, err := w.attempt(t.Context(), Options{})
	rig.Must(t, err)
	wantText(t, fmt.Sprint(done.Subscriptions[0].Warnings), "auto.offset.reset")
	if commits, err := w.client.Commits(t.Context(), billing); err != nil || len(commits) > 0 {
		t.Errorf("the group has %v: %v", commits, err)
	}
}

func TestOneRoutesCutoverIsCalledOffWhileAnotherStaysOnPubSub(t *testing.T) {
	t.Parallel()
	w := halfway(t, oneWay, strings.ReplaceAll(oneWay, "orders", "clicks"))
	w.amend(func(entry *state.Handover) { entry.Phase = state.CuttingOver })
	w.Join(billing, "orders")
	_, err := w.attempt(t.Context(), Options{})
	wantText(t, fmt.Sprint(err), "1 live member", "--route")
	_, err = w.attempt(t.Context(), Options{Routes: []string{"orders"}})
	rig.Must(t, err)
	w.wantOffsets("orders", 2, 2)
}

// listAs makes Kafka list the group with a protocol type and a state.
func (w *world) listAs(protocol, groupState string) {
	w.Kafka.ControlKey(kmsg.ListGroups.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		w.Kafka.KeepControl()
		response := request.ResponseKind().(*kmsg.ListGroupsResponse)
		response.Groups = []kmsg.ListGroupsResponseGroup{{Group: billing, ProtocolType: protocol, GroupState: groupState}}
		return response, nil, true
	})
}

func TestARunningStreamsOrShareGroupIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"streams", "share"} {
		w := halfway(t, pushed)
		_, err := w.Admin.DeleteGroup(t.Context(), billing) // Kafka describes neither kind as a consumer group.
		rig.Must(t, err)
		w.listAs(protocol, "Stable")
		if _, err := w.attempt(t.Context(), Options{}); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), protocol) {
			t.Errorf("got %v", err)
		}
		w.wantPhase(state.OnPubSub)
		if live, err := w.client.Describe(t.Context(), subscription); live.GetPushConfig().GetPushEndpoint() == "" {
			t.Errorf("the push was switched off: %v", err)
		}
	}
}

func TestAGroupThatNeverJoinsIsToldOfItsOwnState(t *testing.T) {
	t.Parallel()
	for protocol, told := range map[string]bool{"": true, "consumer": false} {
		w := halfway(t, oneWay)
		w.listAs(protocol, "Empty")
		if warnings := fmt.Sprint(w.rollBack(Options{}).Warnings); strings.Contains(warnings, "Flink or Spark") != told {
			t.Errorf("with the protocol %q it says %s", protocol, warnings)
		}
	}
}
