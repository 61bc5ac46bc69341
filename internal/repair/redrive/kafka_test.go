package redrive

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestLettersInTieredStorageAreListed(t *testing.T) {
	r := newFixture(t, inKafka)
	letter := fromKafka("orders", 1, "a", "v")
	r.write(letter)
	rig.TierStorage(r.Kafka)
	wantList(t, "letters", ids(r.list(Query{})), letter.ID())
}

func TestRetentionThatOvertakesAListingLeavesTheRest(t *testing.T) {
	r := newFixture(t, inKafka)
	kept := fromKafka("orders", 2, "a", "v")
	r.write(fromKafka("orders", 1, "a", "v"), kept)
	r.Kafka.ControlKey(int16(kmsg.Fetch), func(raw kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.DropControl()
		r.Kafka.SleepControl(func() {
			if err := r.Kafka.DeleteRecords("dead", raw.(*kmsg.FetchRequest).Topics[0].Partitions[0].Partition, 1); err != nil {
				t.Error(err)
			}
		})
		return nil, nil, false
	})
	wantList(t, "letters", ids(r.list(Query{})), kept.ID())
}
