package schema

import "time"

const (
	// denialLifetime is how long a denial is remembered.
	denialLifetime = 10 * time.Second
	// registryLag is how far a registry's follower may be behind the one that a producer registered with.
	registryLag = 5 * time.Second
)

// A denial is a run of answers in which the registry said that it does not know an ID.
type denial struct {
	err         error
	first, last time.Time
}

func (a denial) renewed(err error) denial {
	now := time.Now()
	if now.Sub(a.last) > denialLifetime {
		a.first = now
	}
	return denial{err: err, first: a.first, last: now}
}

// countsAgainst reports whether the denial shows that a record's ID is wrong. It does only if the last answer is recent,
// and came long enough after the record was written for every node of the registry to have learnt of the ID.
func (a denial) countsAgainst(written time.Time) bool {
	now := time.Now()
	if written.After(now) { // The producer's clock is ahead, and waiting for it could take for ever.
		written = a.first
	}
	return now.Sub(a.last) <= denialLifetime && a.last.Sub(written) >= registryLag
}
