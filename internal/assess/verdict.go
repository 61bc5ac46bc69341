package assess

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub/rawproto"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
)

const maxExamples = 3

// A Topic is one topic's assessment, and the settings that follow from it.
type Topic struct {
	Name     string    `json:"name"`
	Verdict  Verdict   `json:"verdict"`
	Findings []Finding `json:"findings"`

	Partitions     int `json:"partitions"`
	SampledRecords int `json:"sampled_records"`
	// Records, the rates and the sizes are estimates.
	Records          int64   `json:"records"`
	RecordsPerSecond float64 `json:"records_per_second"`
	RecordBytes      float64 `json:"mean_record_bytes"`
	MessageBytes     float64 `json:"mean_message_bytes"`
	// MonthlyCost is before the free tier.
	MonthlyCost float64 `json:"monthly_cost"`

	PubSubTopic     string           `json:"pubsub_topic"`
	DeadLetterTopic string           `json:"dead_letter_topic"`
	RetentionDays   int              `json:"retention_days"`
	Ordering        Ordering         `json:"ordering"`
	Placement       sample.Placement `json:"partitioner"`
	Consumers       []Consumer       `json:"consumers"`
	// Unframed says that values were sampled, and that none is in a schema registry's framing.
	Unframed bool `json:"-"`
}

// A Consumer is a group that reads a topic.
type Consumer struct {
	Group        string `json:"group"`
	Subscription string `json:"subscription"`
	// Export says that it is priced as a BigQuery or Cloud Storage subscription.
	Export bool `json:"export,omitempty"`
}

// Verdict sums up a topic, or says how much one finding weighs.
type Verdict string

// The verdicts.
const (
	Ready   Verdict = "ready"
	Review  Verdict = "review"
	Unknown Verdict = "unknown"
)

// A Finding is something that behaves differently in Pub/Sub, or that could not be told.
type Finding struct {
	Kind     Kind              `json:"name"`
	Verdict  Verdict           `json:"verdict"`
	Message  string            `json:"message"`
	Advice   string            `json:"advice"`
	Examples []sample.Position `json:"examples,omitempty"`
}

// Kind is a finding's stable name.
type Kind string

// The kinds of findings.
const (
	Oversized       Kind = "oversized"
	TooManyHeaders  Kind = "too-many-headers"
	HotKey          Kind = "hot-key"
	OrderLost       Kind = "order-lost"
	Compacted       Kind = "compacted"
	LongRetention   Kind = "long-retention"
	Transactions    Kind = "transactions"
	Framed          Kind = "schema-framing"
	Partitioner     Kind = "partitioner"
	OldFormat       Kind = "old-format"
	NotSampled      Kind = "not-sampled"
	Expired         Kind = "expired"
	SettingsUnknown Kind = "settings-unknown"
	IllegalName     Kind = "illegal-name"
	LargeLimit      Kind = "large-limit"
	Packed          Kind = "packed"
	PartitionsAdded Kind = "partitions-added"
)

var kinds = map[Kind]struct {
	verdict Verdict
	advice  string
}{
	Oversized:       {Review, "Pub/Sub takes 10 MB a request, attributes included. Larger records become dead letters: split them, or send a reference."},
	TooManyHeaders:  {Review, "A message's attributes hold about 70 kB. Records with more become dead letters: move that data into the value."},
	HotKey:          {Review, "Pub/Sub takes 1 MB/s for one ordering key, so this key would fall behind. Split the key. ordering: none lifts the limit, but then no key of the route keeps its order."},
	OrderLost:       {Review, "Pub/Sub orders at most 1 MB/s together, so these records get no order. If order matters, give the records keys."},
	Compacted:       {Review, "Pub/Sub does not compact: a key's last value expires like any message. Whoever rebuilds state from the topic needs a table."},
	LongRetention:   {Review, "Pub/Sub keeps a message at most 31 days after it is copied. For older history, export to BigQuery or Cloud Storage."},
	Transactions:    {Review, "Only committed records are copied, but one by one: subscribers can see part of a transaction, and a record twice."},
	Framed:          {Review, "Values pass untouched, so subscribers would need the registry, and a Pub/Sub schema refuses them. To take the framing off, set schema_registry.url and the route's schema.encoding: binary or json."},
	Partitioner:     {Review, "With direction: both, a key published in Pub/Sub may land in another partition than its producer picks. Move such a topic's producers all at once."},
	OldFormat:       {Review, "Before 0.11 a topic refuses the bridge's writes, and before 0.10 it cannot be sampled or cut over. Raise the setting once its consumers allow. Kafka ignores it from inter.broker.protocol.version 3.0 on."},
	NotSampled:      {Unknown, "Sizes, keys and transactions are not fully known."},
	Expired:         {Unknown, "Sizes, keys and traffic are not known. Scan again soon after the topic's producers have run."},
	SettingsUnknown: {Unknown, "Compaction and retention are not known."},
	IllegalName:     {Ready, "Pub/Sub forbids the Kafka name. Set the route's pubsub.topic to choose another."},
	LargeLimit:      {Ready, "No sampled record is too large, but one over 10 MB would become a dead letter."},
	Packed:          {Ready, "Nothing is lost, but subscribers must decode the ferry_x attributes to read such a key or header."},
	PartitionsAdded: {Ready, "A key's old and new records are in different partitions, and the bridge keeps order only within one."},
}

func (t *Topic) has(kind Kind) bool {
	return slices.ContainsFunc(t.Findings, func(f Finding) bool { return f.Kind == kind })
}

func (t *Topic) find(kind Kind, examples []sample.Position, format string, args ...any) {
	about := kinds[kind]
	t.Findings = append(t.Findings, Finding{
		Kind: kind, Verdict: about.verdict, Message: fmt.Sprintf(format, args...), Advice: about.advice,
		Examples: examples[:min(len(examples), maxExamples)],
	})
	// A topic that was not seen whole has no verdict, whatever else was found.
	if about.verdict == Unknown || t.Verdict == Ready {
		t.Verdict = about.verdict
	}
}

// advise adds to the latest finding's advice what does not hold for all of its kind.
func (t *Topic) advise(more string) {
	latest := &t.Findings[len(t.Findings)-1]
	latest.Advice = problem.Sentences(latest.Advice, more)
}

// scanCure is for a reading that needs that right on the topic.
func scanCure(err error, right string) string {
	switch {
	case kafka.Forbidden(err):
		return "Allow " + right + " on the topic, and scan again."
	case errors.Is(err, context.DeadlineExceeded):
		return "Raise --timeout, and scan again."
	default:
		return env.Cure(err)
	}
}

func assess(s *sample.Sample) (Topic, traffic) {
	flow := measureTraffic(s)
	t := Topic{
		Name: s.Topic, Verdict: Ready, Findings: []Finding{}, Consumers: []Consumer{},
		Partitions: len(s.Partitions), SampledRecords: flow.records, Records: int64(flow.retained + 0.5), RecordsPerSecond: flow.perSecond,
		PubSubTopic: mapping.PubSubName(s.Topic), DeadLetterTopic: deadLetterTopic(s.Topic),
		Ordering: flow.ordering(s), Placement: s.Placement(),
	}
	retention := min(max(s.Retention(), config.DefaultRetention), config.MaxRetention)
	t.RetentionDays = int((retention + units.Day - 1) / units.Day)

	t.judgeRecords(s)
	t.judgeTraffic(flow)
	t.judgeSettings(s)
	t.judgePlacement()
	if format := s.Settings.Values[kafka.MessageFormat]; kafka.RefusesIdempotence(format) {
		t.find(OldFormat, nil, "has %s=%s", kafka.MessageFormat, format)
	}
	if t.PubSubTopic != t.Name {
		t.find(IllegalName, nil, "becomes %s", t.PubSubTopic)
	}
	if s.Err != nil {
		what := "could not tell what it holds"
		if flow.records > 0 {
			what = "could read only a part"
		}
		t.find(NotSampled, nil, "%s: %s", what, kafka.Why(s.Err))
		t.advise(scanCure(s.Err, "READ"))
	} else if flow.records == 0 && slices.ContainsFunc(s.Partitions, func(p sample.Partition) bool { return p.Start > 0 }) {
		t.find(Expired, nil, "has had records, but Kafka has deleted them all")
	}
	return t, flow
}

func where(s *sample.Sample, wanted func(sample.Record) bool) []sample.Position {
	return lists.Map(lists.Filter(s.Records, wanted), func(r sample.Record) sample.Position { return r.Position })
}

func (t *Topic) judgeRecords(s *sample.Sample) {
	share := func(found []sample.Position) string {
		return fmt.Sprintf("%s of %s", units.Number(len(found)), units.Count(len(s.Records), "sampled record"))
	}
	if found := where(s, func(r sample.Record) bool { return errors.Is(r.Unfit, mapping.ErrTooLarge) }); len(found) > 0 {
		largest := slices.MaxFunc(s.Records, func(a, b sample.Record) int { return cmp.Compare(a.Bytes, b.Bytes) })
		t.find(Oversized, found, "too large: %s, up to %s", share(found), units.Bytes(float64(largest.Bytes)))
	}
	if found := where(s, func(r sample.Record) bool { return errors.Is(r.Unfit, mapping.ErrTooManyHeaders) }); len(found) > 0 {
		t.find(TooManyHeaders, found, "key and headers do not fit: %s", share(found))
	}
	if found := where(s, func(r sample.Record) bool { return r.Transactional }); len(found) > 0 {
		t.find(Transactions, found, "written in transactions: %s", share(found))
	} else if open := slices.IndexFunc(s.Partitions, sample.Partition.OpenTransaction); open >= 0 {
		t.find(Transactions, []sample.Position{{Partition: int32(open), Offset: s.Partitions[open].StableEnd}}, "a transaction is open")
	}
	// A few binary values may start that way by chance.
	values := lists.Count(s.Records, func(r sample.Record) bool { return !r.Tombstone })
	t.Unframed = values > 0 && !slices.ContainsFunc(s.Records, func(r sample.Record) bool { return r.Framed })
	if found := where(s, func(r sample.Record) bool { return r.Framed }); 2*len(found) > values {
		t.find(Framed, found, "values look framed by a schema registry: %s", share(found))
	}
	if found := where(s, func(r sample.Record) bool { return r.Packing != 0 }); len(found) > 0 {
		var reasons mapping.Packing
		for _, r := range s.Records {
			reasons |= r.Packing
		}
		t.find(Packed, found, "%s: %s", reasons, share(found))
		if reasons&(mapping.BinaryKey|mapping.LongKey) != 0 {
			t.advise("Such a key has a digest as its ordering key, which a producer that moves must use too.")
		}
	}
}

func (t *Topic) judgeTraffic(flow traffic) {
	if hot := flow.hottest; hot.peak > keyLimit {
		t.find(HotKey, hot.examples, "one key peaks at %s/s, %.0f%% of its partition", units.Bytes(hot.peak), 100*hot.share)
	}
	if flow.keyed == 0 && t.Partitions == 1 && flow.partitionPeak > keyLimit {
		t.find(OrderLost, nil, "its one partition has no keys and peaks at %s/s", units.Bytes(flow.partitionPeak))
	}
}

func (t *Topic) judgeSettings(s *sample.Sample) {
	if s.Settings.Err != nil {
		t.find(SettingsUnknown, nil, "could not tell its settings: %s", kafka.Why(s.Settings.Err))
		t.advise(scanCure(s.Settings.Err, "DESCRIBE_CONFIGS"))
		return
	}
	settings, retention := s.Settings, s.Retention()
	if settings.Compacts() {
		if tombstones := where(s, func(r sample.Record) bool { return r.Tombstone }); len(tombstones) > 0 {
			t.find(Compacted, tombstones, "compacted, with tombstones")
		} else {
			t.find(Compacted, nil, "compacted")
		}
	}
	// That compaction alone keeps records for ever has just been said.
	if retention > config.MaxRetention && (!settings.Compacts() || retention != kafka.Forever) {
		kept := "Kafka keeps records for ever"
		if retention != kafka.Forever {
			kept = "Kafka keeps records for " + units.Span(retention)
		}
		old := where(s, func(r sample.Record) bool { return r.Time.Unix() > 0 && time.Since(r.Time) > config.MaxRetention })
		if len(old) > 0 {
			kept += ", and has some older than 31 days"
		}
		t.find(LongRetention, old, "%s", kept)
	}
	if limit := settings.Number(kafka.MaxMessageBytes); limit > rawproto.MaxPublishBytes && !t.has(Oversized) {
		t.find(LargeLimit, nil, "max.message.bytes allows %s", units.Bytes(float64(limit)))
	}
}

func (t *Topic) judgePlacement() {
	p := t.Placement
	if p.Outcome == sample.NoneFits || p.Outcome == sample.Mixed {
		t.find(Partitioner, p.Examples, "%s", p)
	}
	if len(p.EarlierPartitions) > 0 {
		counts := strings.Join(lists.Map(p.EarlierPartitions, strconv.Itoa), ", ")
		t.find(PartitionsAdded, p.Examples, "has %d partitions, and some keys were placed when it had %s", t.Partitions, counts)
	}
}

// usage is the topic's traffic under the ordering that it is given.
func (t *Topic) usage(flow traffic, linger time.Duration) cost.Usage {
	usage := cost.Usage{
		PerSecond: flow.perSecond, Backlog: flow.retained, RecordBytes: flow.meanRecord, MessageBytes: flow.meanMessage,
		Streams: float64(t.Partitions), Partitions: float64(t.Partitions), Linger: linger,
		Retention: time.Duration(t.RetentionDays) * units.Day,
	}
	switch {
	case flow.meanMessage == 0:
	case t.Ordering.Mode == mapping.OrderByPartition:
		usage.MessageBytes += float64(len(t.Name + "/0"))
	default:
		usage.MessageBytes += flow.meanOrderingKey
		usage.Streams, usage.Unordered = flow.allKeys, float64(flow.records-flow.keyed)/float64(max(flow.records, 1))
	}
	return usage
}

// Words is the verdict as a person would say it.
func (v Verdict) Words() string {
	if v == Unknown {
		return "could not tell"
	}
	return string(v)
}

// String is the message with its examples.
func (f Finding) String() string {
	if len(f.Examples) == 0 {
		return f.Message
	}
	return fmt.Sprintf("%s (at %s)", f.Message, strings.Join(lists.Map(f.Examples, sample.Position.String), ", "))
}

// Unread reports whether none of the topic's records could be read.
func (t Topic) Unread() bool { return t.SampledRecords == 0 && (t.has(NotSampled) || t.has(Expired)) }

// Summary gives the topic's size in one line.
func (t Topic) Summary() string {
	summary := units.Count(t.Partitions, "partition")
	switch {
	case t.SampledRecords > 0:
		return fmt.Sprintf("%s, about %s of %s, $%.2f a month", summary, units.Count(t.Records, "record"), units.Bytes(t.RecordBytes), t.MonthlyCost)
	case t.Unread():
		return summary
	default:
		return summary + ", empty"
	}
}
