package topubsub

import (
	"go.uber.org/zap"
)

// A partitionState says what a partition may do next. Only the table below moves it.
//
// Some things pause a partition without changing its state, because it keeps its records in memory meanwhile:
// a schema that is being looked up, a note that has yet to be committed, and a drain. See wantsRecords.
type partitionState uint8

const (
	// starting has been assigned, and does not know its offset yet.
	starting partitionState = iota
	// reading is the normal state.
	reading
	// stalling has met an obstacle. It reads nothing more, and finishes the records that come before the obstacle.
	stalling
	// parked has dropped all its records from memory, and waits for its backoff to pass or for a skip.
	parked
	// probing has read, or will read, only its oldest unsettled record, to see whether the obstacle is gone.
	probing
	// awaitingSkip is like parked, but its offset is in a log that Kafka has cut back or replaced.
	// A probe would succeed and jump over records, so only the operator can move it on.
	awaitingSkip
	// closed has been given back. Late replies and timers find it so, and do nothing.
	closed
)

// An event is something that happens to a partition and may change its state.
type event uint8

const (
	// positioned is the choice of an offset to start from.
	positioned event = iota
	// obstructed is an outage, a lapsed membership, a misconfiguration, a bad record or a gap.
	obstructed
	// quiesced says that no request is in flight, and nothing before the obstacle is left to send.
	quiesced
	// logLost says that the partition is quiet, and its offset no longer means what it did.
	logLost
	// retryDue is the end of a backoff, a renewed membership, or the start of a drain.
	retryDue
	// progressed says that a record was settled, or that whatever was in the way has left the log.
	progressed
	// skipped is an order from topicferry skip.
	skipped
	// released is the end of the assignment.
	released
)

// transitions lists every change of state. An event that a state does not list is ignored there.
var transitions = [...]map[event]partitionState{
	starting:     {positioned: reading, logLost: awaitingSkip},
	reading:      {obstructed: stalling, released: closed},
	stalling:     {obstructed: stalling, quiesced: parked, logLost: awaitingSkip, released: closed},
	parked:       {retryDue: probing, skipped: reading, released: closed},
	probing:      {obstructed: stalling, progressed: reading, released: closed},
	awaitingSkip: {skipped: reading, released: closed},
	closed:       {},
}

func (s partitionState) accepts(e event) bool {
	_, listed := transitions[s][e]
	return listed
}

// reads reports whether the state lets new records in.
func (s partitionState) reads() bool { return s == reading || s == probing }

func (s partitionState) String() string {
	return [...]string{"starting", "reading", "stalling", "parked", "probing", "awaiting skip", "closed"}[s]
}

func (e event) String() string {
	return [...]string{"positioned", "obstructed", "quiesced", "log lost", "retry due", "progressed", "skipped", "released"}[e]
}

// on moves the partition as the table says. It is the only place that sets the state.
func (p *partition) on(e event) {
	if next, listed := transitions[p.state][e]; listed {
		p.route.Log.Debug("partition state", zap.String("where", p.where),
			zap.Stringer("from", p.state), zap.Stringer("event", e), zap.Stringer("to", next))
		p.state = next
	}
}
