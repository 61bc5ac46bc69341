package fetch

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// The methods here say why a log does not go on from a slot's position. They always return an error,
// which is final only once other brokers have confirmed the leader.

func (l *loop) explainOutOfRange(ctx context.Context, s *slot) error {
	if err := l.checkAnchor(ctx, s); err != nil {
		return err
	}
	r, from := l.replica(s), s.demand.From
	start, end, err := r.bounds(ctx)
	switch {
	case err != nil:
		return err
	case from.Offset < start:
		return r.conclude(ctx, &GapError{Start: start, End: end})
	case from.Offset <= end:
		s.distrusted = from
		return kerr.OffsetOutOfRange
	}
	// The log may have regrown since it was cut, so its end says little.
	epoch := from.Epoch
	if epoch < 0 {
		epoch = r.leader.Epoch - 1 // the cut came with an election, most likely the last
	}
	theirs := noPosition
	if epoch >= 0 {
		theirs, err = r.endOfEpoch(ctx, epoch)
		if err != nil {
			return err
		}
	}
	if theirs == noPosition {
		return r.conclude(ctx, &TruncatedError{End: end, Estimated: true})
	}
	theirs.Offset = min(theirs.Offset, end)
	if from.Epoch < 0 {
		return r.conclude(ctx, &TruncatedError{End: theirs.Offset, Estimated: true})
	}
	return l.explainDivergence(ctx, s, theirs)
}

// explainDivergence is given the broker's answer about the end of the position's epoch.
func (l *loop) explainDivergence(ctx context.Context, s *slot, theirs Position) error {
	r := l.replica(s)
	cut, err := r.divergence(ctx, &s.state.history, s.demand.From, theirs)
	if err != nil {
		return err
	}
	return r.conclude(ctx, cut)
}

func (r replica) conclude(ctx context.Context, final error) error {
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return final
}

// divergence goes back, as a follower does, to the last epoch that both logs have. They agree until either ends it.
func (r replica) divergence(ctx context.Context, read *history, from, theirs Position) (*TruncatedError, error) {
	cut := &TruncatedError{End: theirs.Offset}
	for ours := (Position{Offset: math.MaxInt64, Epoch: from.Epoch}); theirs.Epoch < ours.Epoch; {
		ours = read.endOfEpoch(theirs.Epoch, from)
		if ours.Offset < theirs.Offset {
			// A log that was copied after compaction lacks epochs too, but has no other records in their place.
			other, err := r.peek(ctx, ours.Offset)
			if err != nil || !other.Found || other.Offset >= theirs.Offset {
				return cut, err
			}
			cut.End = min(cut.End, ours.Offset)
			if ours.Epoch < 0 {
				return r.startOfEpochAt(ctx, cut.End, theirs.Epoch, other.Start)
			}
		} else if ours.Epoch < 0 && theirs.Offset == from.Offset && ours.Offset == from.Offset && from.Offset > 0 {
			// Our epoch may have begun right at the position, or before it. Only the latter is safe to assume.
			if other, err := r.peek(ctx, from.Offset-1); err != nil {
				return nil, err
			} else if other.Found && other.Offset < from.Offset {
				return r.startOfEpochAt(ctx, from.Offset, theirs.Epoch, other.Start)
			}
		}
		cut.Estimated = ours.Epoch < 0
		if cut.Estimated || ours.Epoch == theirs.Epoch {
			break
		}
		var err error
		theirs, err = r.endOfEpoch(ctx, ours.Epoch)
		if err != nil {
			return nil, err
		}
		cut.Estimated = theirs == noPosition
		if cut.Estimated {
			break
		}
		cut.End = min(cut.End, theirs.Offset)
	}
	return cut, nil
}

// startOfEpochAt is for logs that differ at an offset, and at an unknown number before it.
// It goes back to where the broker's epoch at that offset began, which is at most the given one.
func (r replica) startOfEpochAt(ctx context.Context, offset int64, epoch int32, logStart int64) (*TruncatedError, error) {
	for epoch > 0 {
		before, err := r.endOfEpoch(ctx, epoch-1)
		if err != nil {
			return nil, err
		} else if before != noPosition && before.Offset < offset {
			return &TruncatedError{End: before.Offset, Estimated: true}, nil
		}
		epoch = before.Epoch
	}
	return &TruncatedError{End: min(logStart, offset), Estimated: true}, nil
}
