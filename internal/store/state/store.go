// Package state keeps what must be remembered, besides offsets, in a compacted Kafka topic.
// docs/reference/formats.md describes the entries.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/retry"
)

// ErrUnusable reports a state topic that does not exist, or that we may not use.
var ErrUnusable = errors.New("the state topic is missing or not ours to use")

// fetchBytes is small because entries compress well, and a whole answer is inflated at once.
const fetchBytes = 256 << 10

// A Kind is a family of entries. It starts their keys.
type Kind string

// Store reads and writes partition 0 of the state topic. It is safe for concurrent use.
type Store struct {
	client   *kgo.Client
	topic    string
	kinds    []Kind
	replicas int16 // 0 leaves it to kafka.CreateTopic

	syncing sync.Mutex
	next    int64
	// synced is when the last Sync began, if it succeeded.
	synced time.Time

	mu      sync.Mutex
	entries map[string][]byte
	// otherKinds is set once a record of a kind that is not held has been read.
	otherKinds bool
}

// Open returns a store that holds the given kinds in memory. It is empty until Sync.
func Open(dialer *kafka.Dialer, cfg config.Kafka, kinds ...Kind) (*Store, error) {
	client, err := dialer.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, err
	}
	replicas := int16(cfg.ReplicationFactor)
	return &Store{client: client, topic: cfg.StateTopic, replicas: replicas, kinds: kinds, entries: map[string][]byte{}}, nil
}

// Load reads the given kinds once, and returns a closed store that holds them. It is empty if the topic does not exist.
func Load(ctx context.Context, dialer *kafka.Dialer, cfg config.Kafka, kinds ...Kind) (*Store, error) {
	s, err := Open(dialer, cfg, kinds...)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Sync(ctx); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, err
	}
	return s, nil
}

// Close releases the connections.
func (s *Store) Close() { s.client.Close() }

// Create makes the state topic unless it exists.
func (s *Store) Create(ctx context.Context) error {
	spec := kafka.TopicSpec{Name: s.topic, Partitions: 1, Replicas: s.replicas, Configs: map[string]string{kafka.CleanupPolicy: "compact"}}
	if err := kafka.CreateTopic(ctx, s.client, spec); err != nil {
		return fmt.Errorf("create the state topic %s: %w", s.topic, err)
	}
	s.client.PurgeTopicsFromClient(s.topic) // forget that it was missing
	return nil
}

// Sync reads everything written so far. Callers that wait together share one reading.
func (s *Store) Sync(ctx context.Context) error {
	called := time.Now()
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if s.synced.After(called) {
		return nil
	}
	began := time.Now()
	if err := s.readToEnd(ctx); err != nil {
		return s.describe("read", err)
	}
	s.synced = began
	return nil
}

func (s *Store) readToEnd(ctx context.Context) error {
	end, err := s.end(ctx)
	if err != nil {
		return err
	}
	if s.next > end { // The topic was re-created. The scanner finds a start that is later than 0.
		s.next = 0
	}
	s.next, err = s.read(ctx, logrange.Range{From: s.next, To: end}, func(r *kgo.Record) { s.remember(string(r.Key), r.Value) })
	return err
}

// read returns the first offset that it has not visited.
func (s *Store) read(ctx context.Context, span logrange.Range, visit func(*kgo.Record)) (int64, error) {
	cursor := &logrange.Cursor{Topic: s.topic, Range: span, FetchBytes: fetchBytes}
	cursor.Visit = func(r *kgo.Record) error {
		visit(r)
		return nil
	}
	logrange.Scanner{Client: s.client, Uncommitted: true, SkipDeleted: true}.Scan(ctx, []*logrange.Cursor{cursor})
	return cursor.From, cursor.Err
}

// A Change is one record of the state topic. A later one with the same kind and name replaces it.
type Change struct {
	Offset int64
	Kind   Kind
	Name   string
	value  []byte
}

// Deletes reports whether the entry is gone after this change.
func (c Change) Deletes() bool { return c.value == nil }

// Scan visits the changes from an offset on, in order, and holds none. It is for kinds that can outgrow memory.
// A state topic that does not exist has none.
func (s *Store) Scan(ctx context.Context, from int64, visit func(Change)) error {
	end, err := s.end(ctx)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	} else if err != nil {
		return s.describe("read", err)
	}
	_, err = s.read(ctx, logrange.Range{From: from, To: end}, func(r *kgo.Record) {
		kind, name, _ := strings.Cut(string(r.Key), "/")
		visit(Change{Offset: r.Offset, Kind: Kind(kind), Name: name, value: r.Value})
	})
	return s.describe("read", err)
}

func (s *Store) end(ctx context.Context) (int64, error) {
	end, err := kafka.ListOffset(ctx, s.client, s.topic, 0, kafka.Latest)
	return end.Offset, err
}

func (s *Store) describe(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition), kafka.Forbidden(err):
		return fmt.Errorf("%s %s: %w (%w)", action, s.topic, ErrUnusable, err)
	default:
		return fmt.Errorf("%s the state topic %s: %w", action, s.topic, err)
	}
}

func (s *Store) remember(key string, value []byte) {
	kind, _, _ := strings.Cut(key, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !slices.Contains(s.kinds, Kind(kind)):
		s.otherKinds = true
	case value == nil:
		delete(s.entries, key)
	default:
		s.entries[key] = slices.Clone(value)
	}
}

// SawOtherKinds reports whether the topic has a record of none of the store's kinds.
func (s *Store) SawOtherKinds() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.otherKinds
}

// A Table is the entries of one kind, stored as JSON beside the version of their format.
type Table[Entry any] struct {
	Kind Kind
	// onlyIfWritten is for entries that serve only a later process, so that a refused write is tried again.
	onlyIfWritten bool
}

const version = 1

type versioned[Entry any] struct {
	Version int   `json:"v"`
	Entry   Entry `json:"entry"`
}

// Get returns an entry as of the last Sync or Put.
func (t Table[Entry]) Get(s *Store, name string) (entry Entry, found bool, err error) {
	key := string(t.Kind) + "/" + name
	s.mu.Lock()
	value, found := s.entries[key]
	s.mu.Unlock()
	if !found {
		return entry, false, nil
	}
	entry, readable := t.Decode(Change{value: value})
	if !readable {
		return entry, false, fmt.Errorf("entry %s of the state topic %s is damaged, or from a newer topicferry", key, s.topic)
	}
	return entry, true, nil
}

// Decode returns the entry that a change writes. It reports false for a deletion, and for an entry that cannot be read.
func (t Table[Entry]) Decode(c Change) (entry Entry, readable bool) {
	var stored versioned[Entry]
	if err := json.Unmarshal(c.value, &stored); err != nil || stored.Version != version {
		return entry, false
	}
	return stored.Entry, true
}

// Below returns the entries whose names start with a prefix, by the rest of their names.
func (t Table[Entry]) Below(s *Store, prefix string) (map[string]Entry, error) {
	return t.index(s, prefix).Below(prefix)
}

// An Index has a table's names as of one moment, for a caller that looks below many prefixes.
type Index[Entry any] struct {
	table Table[Entry]
	store *Store
	names []string
}

// Index sorts the table's names.
func (t Table[Entry]) Index(s *Store) Index[Entry] { return t.index(s, "") }

func (t Table[Entry]) index(s *Store, prefix string) Index[Entry] {
	index, keyPrefix := Index[Entry]{table: t, store: s}, string(t.Kind)+"/"+prefix
	s.mu.Lock()
	for key := range s.entries {
		if strings.HasPrefix(key, keyPrefix) {
			index.names = append(index.names, key[len(t.Kind)+1:])
		}
	}
	s.mu.Unlock()
	slices.Sort(index.names)
	return index
}

// Below is Table.Below.
func (x Index[Entry]) Below(prefix string) (map[string]Entry, error) {
	entries := map[string]Entry{}
	first, _ := slices.BinarySearch(x.names, prefix)
	for _, name := range x.names[first:] {
		rest, below := strings.CutPrefix(name, prefix)
		if !below {
			break
		}
		entry, found, err := x.table.Get(x.store, name)
		if err != nil {
			return nil, err
		} else if found {
			entries[rest] = entry
		}
	}
	return entries, nil
}

// Put writes entries by name. This store also remembers them after ErrUnusable, so that a process can do without
// the topic. After any other failure it does not, or the caller's next attempt would find nothing to write.
func (t Table[Entry]) Put(ctx context.Context, s *Store, entries map[string]Entry) error {
	if len(entries) == 0 {
		return nil
	}
	var records []*kgo.Record
	for name, entry := range entries {
		value, err := json.Marshal(versioned[Entry]{Version: version, Entry: entry})
		if err != nil {
			return err
		}
		records = append(records, &kgo.Record{Topic: s.topic, Key: []byte(string(t.Kind) + "/" + name), Value: value})
	}
	err := s.describe("write", s.write(ctx, records))
	if err == nil || errors.Is(err, ErrUnusable) && !t.onlyIfWritten {
		for _, r := range records {
			s.remember(string(r.Key), r.Value)
		}
	}
	return err
}

// Delete removes entries by name. Compaction later takes them out of the topic.
func (t Table[Entry]) Delete(ctx context.Context, s *Store, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	records := lists.Map(names, func(name string) *kgo.Record {
		return &kgo.Record{Topic: s.topic, Key: []byte(string(t.Kind) + "/" + name)}
	})
	if err := s.describe("write", s.write(ctx, records)); err != nil {
		return err
	}
	for _, r := range records {
		s.remember(string(r.Key), nil)
	}
	return nil
}

// PutCreating is Put for a command that may be the first to use the state topic, which it then creates.
// It waits out what Kafka calls retriable until ctx ends, since a new topic takes a moment to reach every broker.
func (t Table[Entry]) PutCreating(ctx context.Context, s *Store, entries map[string]Entry) error {
	if _, err := s.end(ctx); errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err := s.Create(ctx); err != nil {
			return err
		}
	}
	policy := retry.Policy{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	return policy.Do(ctx, retry.TransientKafka, func() error { return t.Put(ctx, s, entries) })
}

func (s *Store) write(ctx context.Context, records []*kgo.Record) error {
	// Asking first spares the producer's slow retries on a missing topic.
	if _, err := s.end(ctx); err != nil {
		return err
	}
	for {
		err := s.client.ProduceSync(ctx, records...).FirstErr()
		// When one caller's context ends, the client fails every record that is buffered for the partition.
		if ctx.Err() != nil || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}
