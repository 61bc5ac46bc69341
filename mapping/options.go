package mapping

// Ordering chooses a record's ordering key.
type Ordering string

// The ordering modes.
const (
	OrderByKey       Ordering = "key"
	OrderByLanes     Ordering = "lanes"
	OrderByPartition Ordering = "partition"
	OrderNone        Ordering = "none"
	// OrderByPartitionNumber leaves out the topic's name, as Google's connector does.
	OrderByPartitionNumber Ordering = "partition-number"
)

// ByPartition reports whether a partition's whole order is kept.
func (o Ordering) ByPartition() bool { return o == OrderByPartition || o == OrderByPartitionNumber }

// NamesPartition reports whether an ordering key depends on the record's partition, so that it is not the record's key.
func (o Ordering) NamesPartition() bool { return o == OrderByLanes || o.ByPartition() }

// Partitioner chooses the partition of a record written to Kafka.
type Partitioner string

// The partitioners, each named for the producers that it agrees with.
const (
	Murmur2         Partitioner = "murmur2"     // Java and franz-go
	SourcePartition Partitioner = "source"      // the partition that the record came from
	CRC32           Partitioner = "crc32"       // librdkafka
	FNV1a           Partitioner = "fnv1a"       // Sarama
	JavaHash        Partitioner = "java-hash"   // String.hashCode, as in Google's connector
	LiteSHA256      Partitioner = "lite-sha256" // Pub/Sub Lite
)

// OfKeys returns the partitioner that places a message born in Pub/Sub, which has no source partition.
func (p Partitioner) OfKeys() Partitioner {
	if p == SourcePartition {
		return Murmur2
	}
	return p
}

// KeySource chooses the Kafka key of a message born in Pub/Sub.
type KeySource string

// The sources of a key.
const (
	KeyFromOrderingKey KeySource = "ordering_key"
	KeyFromAttribute   KeySource = "attribute"
	KeyNone            KeySource = "none"
	// KeyFromOrderingKeyOrEmpty gives a message without one an empty key, not a null one.
	KeyFromOrderingKeyOrEmpty KeySource = "ordering_key_or_empty"
)

// PartitionBy chooses what a Partitioner is given.
type PartitionBy string

// What places a record.
const (
	ByKey         PartitionBy = "key"          // and without one, the ordering key
	ByKeyOnly     PartitionBy = "key_only"     // a null key counts as empty
	ByOrderingKey PartitionBy = "ordering_key" // messages without one take turns
)
