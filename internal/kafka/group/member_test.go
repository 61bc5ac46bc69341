package group

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// assignments is a Handler that only tells of assignments.
type assignments chan struct{}

func (a assignments) Assigned(map[string][]int32) { a <- struct{}{} }
func (assignments) Revoked(map[string][]int32)    {}
func (assignments) Lost()                         {}
func (assignments) Failed(error)                  {}
func (assignments) Renewed()                      {}

func TestThousandsOfNotesAreCommittedInBatchesThatKafkaTakes(t *testing.T) {
	const partitions = 3000
	cluster := rig.Cluster(t, kfake.SeedTopics(partitions, "orders"))
	cluster.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.InvalidCommitOffsetSize, Count: -1,
		When: func(request kmsg.Request) bool { return len(request.AppendTo(nil)) > 1<<20 },
	})
	dialer, err := kafka.NewDialer(config.Kafka{Brokers: cluster.ListenAddrs()}, zap.NewNop())
	member, assigned := New(Config{Group: "ferry", Topics: []string{"orders"}, SessionTimeout: time.Minute, RebalanceTimeout: time.Minute}), make(assignments, 8)
	if err != nil || member.Join(dialer, assigned) != nil {
		t.Fatal("cannot join: ", err)
	}
	defer member.Leave(t.Context(), true)
	<-assigned

	err = member.Commit(t.Context(), func() (offsets []Offset) {
		for number := range int32(partitions) {
			id := fetch.Partition{Topic: "orders", TopicID: cluster.TopicInfo("orders").TopicID, Number: number}
			offsets = append(offsets, Offset{Partition: id, Position: fetch.Position{Offset: 1}, Metadata: strings.Repeat("n", 500)})
		}
		return offsets
	})
	committed, fetchErr := member.Admin().FetchOffsets(t.Context(), "ferry")
	if err := errors.Join(err, fetchErr); err != nil || len(committed["orders"]) != partitions {
		t.Errorf("%d were committed: %v", len(committed["orders"]), err)
	}
}
