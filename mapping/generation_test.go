package mapping_test

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/mapping"
)

func TestAGenerationRenamesOnlyItsOwnRecords(t *testing.T) {
	config := mapping.EncoderConfig{ClusterID: "c", KafkaTopic: "orders", PubSubTopic: "projects/p/topics/orders"}
	id := func(config mapping.EncoderConfig, partition int32, offset int64) string {
		return publish(t, mapping.NewEncoder(config), &kgo.Record{Partition: partition, Offset: offset}).Attributes["ferry_id"]
	}
	cut, standIn := config, config
	cut.Generations = map[int32]mapping.Generations{1: {{From: 50, ID: [16]byte{7}}}}
	standIn.TopicID = [16]byte{7}
	if id(cut, 1, 49) != id(config, 1, 49) || id(cut, 0, 50) != id(config, 0, 50) {
		t.Error("a record outside the generation has a new identity")
	}
	// A dead letter names only the birthplace, and must be redriven under the same identity.
	if got := id(cut, 1, 50); got == id(config, 1, 50) || got != id(standIn, 1, 50) || mapping.NewEncoder(cut).TopicIDAt(1, 50) != standIn.TopicID {
		t.Errorf("the generation's first record is %s", got)
	}
}

func TestGenerationsReplaceLaterOnesAndAgeOut(t *testing.T) {
	all := mapping.Generations{{From: 10}, {From: 20}, {From: 30}}
	next := mapping.Generation{From: 20, ID: [16]byte{1}}
	for name, c := range map[string]struct{ got, want mapping.Generations }{
		"begin":          {all.Begin(next), mapping.Generations{{From: 10}, next}},
		"the original":   {all, mapping.Generations{{From: 10}, {From: 20}, {From: 30}}},
		"since a middle": {all.Since(25), all[1:]},
		"since before":   {all.Since(5), all},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %v", name, c.got)
		}
	}
}
