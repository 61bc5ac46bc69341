package fetch

const (
	minPartitionBytes = 16 << 10
	maxPartitionBytes = 2 << 20
	maxBatches        = 8
)

// A sizing is what a partition's last records were like, by which the next request is sized.
type sizing struct {
	// inflation is the memory that a byte on the wire comes to, and perOffset the wire bytes of an offset.
	inflation, perOffset float64
	// batch is the size of the largest on the wire, or 0 if none has been seen.
	batch int
	// batches is how many are worth asking for. A broker fills the limit up with a part of the next,
	// which has to be fetched again, so it grows where they differ in size.
	batches int
}

// unmeasured assumes that the first records are well compressed, since asking for too little wastes nothing.
var unmeasured = sizing{inflation: 16, batches: 1}

// limit is how many bytes to ask for. Below the size of a batch, a partition gets data only when it is first in the response.
func (s sizing) limit(demand Demand) int {
	fits := func(room int64) int { return int(min(float64(room)/s.inflation, maxResponseBytes)) }
	limit := max(min(fits(demand.Room), maxPartitionBytes), min(s.batches*s.batch, fits(demand.Room+demand.Slack)), minPartitionBytes, s.batch)
	if s.batch == 0 {
		return limit
	}
	return limit - limit%s.batch + s.batch/16 // the next ones may be a little larger
}

func (s sizing) after(page *Page) sizing {
	s.inflation, s.batch = float64(page.inflated)/float64(page.wire), page.largestBatch
	s.perOffset = float64(page.wire) / float64(page.Position.Offset-page.From.Offset)
	if page.cutOff > page.wire/8 {
		s.batches = min(2*s.batches, maxBatches)
	}
	return s
}
