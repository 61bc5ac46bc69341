package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/logrange"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	// usualTransaction is a producer's default transaction.timeout.ms.
	usualTransaction = time.Minute
	// secondLook tells an old transaction from a young one whose records bear old times.
	secondLook = 2 * time.Second
)

// A transaction is one that is open at a source partition's stable offset.
type transaction struct {
	// began is its first record's timestamp.
	began    time.Time
	producer int64
	// err says why the rest is zero.
	err error
}

// readTransactions keeps those that are old, or whose age it cannot tell, and that are still open at a second look.
func (f *facts) readTransactions(ctx context.Context, cluster *sample.Cluster) {
	f.transactions = map[string]transaction{}
	cursors := map[string]*logrange.Cursor{}
	for _, link := range f.linksThat(publishes) {
		log := f.logs[link.KafkaTopic]
		if log == nil {
			continue
		}
		for _, p := range log.Partitions {
			if !p.OpenTransaction() {
				continue
			}
			// The record at the stable end is the first of the transaction.
			visit := func(first *kgo.Record) error {
				f.transactions[placeOf(log, p)] = transaction{began: first.Timestamp, producer: first.ProducerID}
				return logrange.ErrEnough
			}
			span := logrange.Range{From: p.StableEnd, To: p.HighWatermark}
			cursors[placeOf(log, p)] = &logrange.Cursor{Topic: log.Topic, Partition: p.Number, Range: span, Visit: visit, FetchBytes: 64 << 10}
		}
	}
	logrange.Scanner{Client: cluster.Client, Uncommitted: true}.Scan(ctx, slices.Collect(maps.Values(cursors)))
	var topics []string
	for place, c := range cursors {
		if open, found := f.transactions[place]; !found {
			f.transactions[place] = transaction{err: cmp.Or(c.Err, kafka.ErrUnanswered)}
		} else if time.Since(open.began) < usualTransaction {
			delete(f.transactions, place)
			continue
		}
		topics = append(topics, c.Topic)
	}
	if len(topics) == 0 || !retry.Sleep(ctx, secondLook) {
		return
	}
	for topic, later := range kafka.Extents(ctx, cluster.Client, cluster.Counts(topics)) {
		for _, p := range f.logs[topic].Partitions {
			if later[p.Number].StableEnd > p.StableEnd { // without an answer it is 0, and the first look stands
				delete(f.transactions, placeOf(f.logs[topic], p))
			}
		}
	}
}

func checkTransactions(f *facts, c *Check) {
	c.eachLog(f, publishes, func(_ config.Link, log *sample.Log) {
		for _, p := range log.Partitions {
			switch open, holds := f.transactions[placeOf(log, p)]; {
			case p.Err != nil:
				c.add(Unknown, placeOf(log, p), fixFor(p.Err), "could not tell its offsets: %s", why(p.Err))
			case !holds:
			case open.err != nil:
				c.add(Unknown, placeOf(log, p), fixUnless(open.err, "Run doctor with READ on the topic."),
					"could not tell the age of the open transaction at offset %d: %s", p.StableEnd, why(open.err))
			default:
				fix := fmt.Sprintf("Have its producer commit or abort. If that is gone, run (from Kafka 3.0) kafka-transactions.sh abort --topic %s --partition %d --start-offset %d",
					terminal.ShellWord(log.Topic), p.Number, p.StableEnd)
				c.add(Warn, placeOf(log, p), fix, "an open transaction of producer %d, whose first record is %s old, holds back %s from %d on",
					open.producer, units.Span(time.Since(open.began)), units.Count(p.HighWatermark-p.StableEnd, "offset"), p.StableEnd)
			}
		}
	})
}
