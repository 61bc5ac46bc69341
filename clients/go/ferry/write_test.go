package ferry

import (
	"maps"
	"slices"
	"testing"
)

const twoPartitions = "1 topic=projects/p/topics/one ordering=partition kafka_topic=a partitions=2"

func TestRecordsWithoutAKeyUseEveryPartition(t *testing.T) {
	route, used := mustParse(t, twoPartitions+" partitioner=murmur2"), map[string]bool{}
	for range 200 {
		m, err := route.Message(nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		used[m.OrderingKey] = true
	}
	if got := slices.Sorted(maps.Keys(used)); !slices.Equal(got, []string{"a/0", "a/1"}) {
		t.Errorf("the ordering keys are %v", got)
	}
}

func TestAPartitionIsNeverGuessed(t *testing.T) {
	route := mustParse(t, twoPartitions)
	if _, err := route.Message([]byte("k"), nil); err == nil {
		t.Error("a key was placed without a partitioner")
	}
	for _, partition := range []int{-1, 2} {
		if _, err := route.MessageIn(partition, []byte("k"), nil); err == nil {
			t.Errorf("partition %d was taken", partition)
		}
	}
}
