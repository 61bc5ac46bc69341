package mapping

import "github.com/twmb/franz-go/pkg/kgo"

// A Placement is all that decides the partition of a record written to Kafka.
type Placement struct {
	Partitioner Partitioner
	By          PartitionBy
	// Limit confines records to the first so many partitions. Zero is all.
	Limit int
	// KeyFormat is that of the decoded records.
	KeyFormat Format
}

// Partition places a decoded message in a topic of count partitions. A producer's own choice comes first. Unless By says
// otherwise, a record with no key goes by its ordering key, which keeps that order.
// It reports false for one that nothing ties to a partition, which Spread places.
func (p Placement) Partition(d *Decoded, count int) (partition int32, ok bool) {
	if d.ChosenPartition != nil {
		return *d.ChosenPartition % int32(p.within(count)), true
	}
	if p.By != ByKeyOnly && p.By != ByOrderingKey && !p.KeyFormat.isJSON() {
		return p.Partitioner.partition(d, p.within(count))
	}
	key := d.Record.Key
	if p.Partitioner == JavaHash {
		key = p.KeyFormat.readKey(key) // The connector hashed the key's text, before it was written as JSON.
	}
	switch {
	case p.By == ByOrderingKey:
		key = nil
	case p.By == ByKeyOnly && key == nil:
		key = []byte{}
	}
	chosen := Decoded{Record: kgo.Record{Key: key, Partition: d.Record.Partition}, OrderingKey: d.OrderingKey}
	return p.Partitioner.partition(&chosen, p.within(count))
}

// Spread places a message that nothing ties to a partition, given running numbers of its batch and of itself.
// A batch stays together, which is cheapest, except under ByOrderingKey, where messages take turns.
func (p Placement) Spread(batch, message, count int) int32 {
	if p.By == ByOrderingKey {
		return int32(message % p.within(count))
	}
	return int32(batch % p.within(count))
}

func (p Placement) within(count int) int {
	if p.Limit > 0 {
		return min(p.Limit, count)
	}
	return count
}
