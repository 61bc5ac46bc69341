package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/fetch"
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
func (f *facts) readTransactions(ctx context.Context, kafka *kafka.Dialer, admin *kadm.Client) {
	stable := map[string]map[int32]kgo.Offset{}
	for _, link := range f.linksThat(publishes) {
		if log := f.logs[link.KafkaTopic]; log != nil {
			for _, p := range log.Partitions {
				if p.Written <= p.End {
					continue
				} else if stable[log.Topic] == nil {
					stable[log.Topic] = map[int32]kgo.Offset{}
				}
				stable[log.Topic][p.Number] = kgo.NewOffset().At(p.End)
			}
		}
	}
	f.transactions = readFirstRecords(ctx, kafka, stable)
	var topics []string
	for id, open := range f.transactions {
		if time.Since(open.began) < usualTransaction {
			delete(f.transactions, id)
		} else {
			topics = append(topics, id.Topic)
		}
	}
	if len(topics) == 0 || !retry.Sleep(ctx, secondLook) {
		return
	}
	later, _ := admin.ListCommittedOffsets(ctx, topics...) // without an answer, the first look stands
	for id := range f.transactions {
		if now, ok := later.Lookup(id.Topic, id.Number); ok && now.Offset > f.logs[id.Topic].Partitions[id.Number].End {
			delete(f.transactions, id)
		}
	}
}

// readFirstRecords reads uncommitted, which our own fetcher never does.
func readFirstRecords(ctx context.Context, kafka *kafka.Dialer, from map[string]map[int32]kgo.Offset) map[fetch.Partition]transaction {
	found := map[fetch.Partition]transaction{}
	if len(from) == 0 {
		return found
	}
	wanted := 0
	for _, partitions := range from {
		wanted += len(partitions)
	}
	client, err := kafka.Client(kgo.ConsumePartitions(from), kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(64<<10),
		kgo.FetchMaxWait(time.Second), kgo.MaxConcurrentFetches(1))
	if err == nil {
		defer client.Close()
	}
	for ; err == nil && len(found) < wanted; err = ctx.Err() {
		client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
			id := fetch.Partition{Topic: p.Topic, Number: p.Partition}
			if _, seen := found[id]; seen || from[p.Topic] == nil || p.Err == nil && len(p.Records) == 0 {
				return
			}
			found[id] = (transaction{err: p.Err})
			if len(p.Records) > 0 {
				found[id] = transaction{began: p.Records[0].Timestamp, producer: p.Records[0].ProducerID}
			}
			client.PauseFetchPartitions(map[string][]int32{p.Topic: {p.Partition}})
		})
	}
	for topic, partitions := range from {
		for number := range partitions {
			id := fetch.Partition{Topic: topic, Number: number}
			if _, seen := found[id]; !seen {
				found[id] = transaction{err: err}
			}
		}
	}
	return found
}

func checkTransactions(f *facts, c *Check) {
	c.eachLog(f, publishes, func(_ config.Link, log *sample.Log) {
		for _, p := range log.Partitions {
			switch open, holds := f.transactions[fetch.Partition{Topic: log.Topic, Number: p.Number}]; {
			case p.Err != nil:
				c.add(Unknown, placeOf(log, p), fixFor(p.Err), "could not tell its offsets: %s", why(p.Err))
			case !holds:
			case open.err != nil:
				c.add(Unknown, placeOf(log, p), fixUnless(open.err, "Run doctor with READ on the topic."),
					"could not tell the age of the open transaction at offset %d: %s", p.End, why(open.err))
			default:
				fix := fmt.Sprintf("Have its producer commit or abort. If that is gone, run (from Kafka 3.0) kafka-transactions.sh abort --topic %s --partition %d --start-offset %d",
					terminal.ShellWord(log.Topic), p.Number, p.End)
				c.add(Warn, placeOf(log, p), fix, "an open transaction of producer %d, whose first record is %s old, holds back %s from %d on",
					open.producer, units.Span(time.Since(open.began)), units.Count(p.Written-p.End, "offset"), p.End)
			}
		}
	})
}
