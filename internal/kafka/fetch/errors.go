package fetch

import (
	"errors"
	"fmt"
)

// ErrNoLeader reports a partition that no broker serves at present.
var ErrNoLeader = errors.New("the partition has no leader")

// ErrOutdated reports a broker whose idea of a partition is out of date.
var ErrOutdated = errors.New("the cluster's metadata is out of date")

// ErrWithheld reports a broker that has records and sends none, even when given seconds to do so.
var ErrWithheld = errors.New("the broker has records but sends none; if they are in tiered storage, it reads them too slowly")

var errUnsettled = errors.New("the broker's answers about the log's offsets disagree")

// GapError reports that the log now starts after the position.
type GapError struct{ Start, End int64 }

func (e *GapError) Error() string { return fmt.Sprintf("the log starts at offset %d", e.Start) }

// TruncatedError reports that the broker no longer has records that it once served.
type TruncatedError struct {
	// End is the first offset at which the log differs from the one that was read.
	End int64
	// Estimated says that the logs differ in a leader epoch before those that this process has read. End is then
	// right if the log was cut back once, and errs on the early side if it is seen to have been cut more often.
	Estimated bool
}

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("the log was cut back to offset %d", e.End)
}

// ReplacedError reports that the topic was deleted and re-created. Start and End are those of the new log.
type ReplacedError struct{ Start, End int64 }

func (e *ReplacedError) Error() string { return "the topic was deleted and re-created" }

// UnreadableError reports a batch that is damaged or inflates beyond the limit.
type UnreadableError struct {
	// Next is the offset after the batch.
	Next  int64
	Cause error
}

func (e *UnreadableError) Error() string { return "unreadable batch: " + e.Cause.Error() }

func (e *UnreadableError) Unwrap() error { return e.Cause }

func isFinal(err error) bool {
	return errors.As(err, new(*GapError)) || errors.As(err, new(*TruncatedError)) || errors.As(err, new(*ReplacedError))
}
