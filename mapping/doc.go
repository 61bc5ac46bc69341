// Package mapping translates between Kafka and Pub/Sub: records, names, ordering keys and partitions.
// It does no I/O. docs/reference/formats.md describes what it writes.
package mapping
