package fetch

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/topicferry/topicferry/internal/kafka"
)

// An Extent is the offsets that a partition holds.
type Extent struct {
	// End is as far as a read-committed consumer gets. Written is further while a transaction is open.
	Start, End, Written int64
	// Firsts has the first record at or after each time that was asked about.
	Firsts []kadm.ListedOffset
	// Err says why the rest is zero.
	Err error
}

// A listing can have offsets despite an error, which is then some other broker's.
type listing struct {
	offsets kadm.ListedOffsets
	err     error
}

// Extents measures each partition, by number, of those topics that the View has.
func (c *Cluster) Extents(ctx context.Context, topics []string, times ...time.Time) map[string][]Extent {
	extents := map[string][]Extent{}
	var names []string
	for _, name := range topics {
		if topic, ok := c.View.Topics[name]; ok {
			extents[name], names = make([]Extent, len(topic.Leaders)), append(names, name)
		}
	}
	if len(names) == 0 { // which kadm would take for all
		return extents
	}
	var starts, written, ends listing
	firsts := make([]listing, len(times))
	var asking sync.WaitGroup
	for i, at := range times {
		asking.Go(func() {
			firsts[i].offsets, firsts[i].err = c.Admin.ListOffsetsAfterMilli(ctx, at.UnixMilli(), names...)
		})
	}
	asking.Go(func() { starts.offsets, starts.err = c.Admin.ListStartOffsets(ctx, names...) })
	// In this order, records that arrive in between do not look like an open transaction.
	written.offsets, written.err = c.Admin.ListEndOffsets(ctx, names...)
	ends.offsets, ends.err = c.Admin.ListCommittedOffsets(ctx, names...)
	asking.Wait()

	for name, partitions := range extents {
		for number := range partitions {
			var failure error
			find := func(l listing) kadm.ListedOffset {
				found, ok := l.offsets.Lookup(name, int32(number))
				if !ok {
					found.Err = cmp.Or(l.err, kafka.ErrUnanswered)
				}
				failure = cmp.Or(failure, found.Err)
				return found
			}
			extent := Extent{Start: find(starts).Offset}
			extent.End = max(find(ends).Offset, extent.Start)
			extent.Written = max(find(written).Offset, extent.End)
			for _, l := range firsts {
				extent.Firsts = append(extent.Firsts, find(l))
			}
			if failure != nil {
				extent = Extent{Err: failure}
			}
			partitions[number] = extent
		}
	}
	return extents
}
