package group_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/group"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A reader passes on each assignment.
type reader chan group.Assignment

func (r reader) Assigned(assignment group.Assignment) { r <- assignment }
func (reader) Revoked(group.Assignment)               {}
func (reader) Lost()                                  {}
func (reader) Joined(error)                           {}
func (reader) Renewed()                               {}

func TestAnAmendmentFailsIfAMemberTakesTheTopicUpAfterTheCheck(t *testing.T) {
	r := rig.New(t, kfake.GroupMinSessionTimeout(time.Second))
	r.KafkaTopic("orders", 1)
	r.KafkaTopic("clicks", 1)
	r.Commit("ferry", "orders", 1)
	dialer, err := kafka.NewDialer(r.Config().Kafka, nil)
	rig.Must(t, err)
	config := group.Config{Group: "ferry", SessionTimeout: 2 * time.Second, RebalanceTimeout: rig.Timeout, Cluster: r.Client, Dialer: dialer}
	member, assignments := group.New(config), make(reader, 100)
	member.Subscribe(group.Subscription{"clicks": 1})
	member.Join(assignments)
	defer member.Leave(t.Context(), true)
	<-assignments

	err = group.Amend(t.Context(), config, group.Amendment{Topics: []string{"orders"}, Revise: func(kadm.OffsetResponses) (offsets kadm.Offsets) {
		if hasJoined := len(r.Kafka.GroupInfo("ferry").Members) == 2; hasJoined {
			member.Subscribe(group.Subscription{"clicks": 1, "orders": 1})
			for len((<-assignments)["orders"]) == 0 {
				continue
			}
		}
		offsets.AddOffset("orders", 0, 5, -1)
		return offsets
	}})
	if !errors.Is(err, group.ErrRead) {
		t.Errorf("got %v", err)
	}
	rig.Equal(t, "the offset", r.Committed("ferry", "orders")[0], 1)
}
