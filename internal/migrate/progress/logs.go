package progress

import (
	"context"
	"errors"
	"time"

	"github.com/topicferry/topicferry/internal/kafka/fetch"
)

// backfillAge is how old the bridge's next record must be for its lag to count as a backfill.
const backfillAge = time.Minute

var errNoTopic = errors.New("it does not exist, or this identity may not see it")

// topicLog has either an error or the extent of each partition.
type topicLog struct {
	partitions []extent
	err        error
}

type extent struct {
	// end is as far as a read-committed consumer gets. written is further while a transaction is open.
	start, end, written int64
	// fresh is the first offset with a timestamp younger than backfillAge.
	fresh int64
}

func (e extent) openTransaction() bool { return e.written > e.end }

func listLogs(ctx context.Context, cluster *fetch.Cluster, topics []string, now time.Time) map[string]topicLog {
	extents := cluster.Extents(ctx, topics, now.Add(-backfillAge))
	logs := map[string]topicLog{}
	for _, name := range topics {
		logs[name] = logOf(extents[name])
	}
	return logs
}

func logOf(extents []fetch.Extent) (log topicLog) {
	if len(extents) == 0 {
		return topicLog{err: errNoTopic}
	}
	for _, e := range extents {
		if e.Err != nil {
			return topicLog{err: e.Err}
		}
		log.partitions = append(log.partitions, extent{start: e.Start, end: e.End, written: e.Written, fresh: e.Firsts[0].Offset})
	}
	return log
}
