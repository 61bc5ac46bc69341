// Package ledger numbers test records and judges what arrives. It knows nothing of the product.
//
// A record's key and value follow from its number, so the ledger keeps four bytes a record. Keys
// take turns in groups and then retire, which lets a late duplicate leave one stale for good.
package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"sync"
)

const (
	// KeysAtOnce is the distance between a record and the next one of its key.
	KeysAtOnce = 32
	// recordsPerKey is how many records a key gets before it retires.
	recordsPerKey = 100
	maxExamples   = 5
)

// A Ledger follows one stream of records to one destination. It is safe for concurrent use.
type Ledger struct {
	name string

	mu sync.Mutex
	// identities has a checksum of each record's source identity, or 0 until it arrives.
	identities []uint32
	keys       []keyState
	report     Report
}

// keyState holds record numbers, or -1 for none.
type keyState struct{ lastIssued, highestArrived, lastArrived int }

// Report is the verdict on a stream so far.
type Report struct {
	Sent, Arrived int
	// Lost records were sent and have not arrived.
	Lost int
	// OutOfOrder records first arrived after a later record of their key.
	OutOfOrder int
	// Damaged arrivals match no record that was sent, or lack the identity of their first copy.
	Damaged    int
	Duplicates int
	// StaleKeys got their last record, and then an older one.
	StaleKeys int
	// Examples describes the first few violations.
	Examples []string
}

// New returns an empty ledger. The name starts every key and value, and so tells streams apart.
func New(name string) *Ledger { return &Ledger{name: name} }

// Issue enters count more records as sent, and returns the number of the first.
func (l *Ledger) Issue(count int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := len(l.identities)
	l.identities = append(l.identities, make([]uint32, count)...)
	for n := first; n < first+count; n++ {
		if keyOf(n) == len(l.keys) {
			l.keys = append(l.keys, keyState{highestArrived: -1, lastArrived: -1})
		}
		l.keys[keyOf(n)].lastIssued = n
	}
	return first
}

func keyOf(n int) int { return n/(KeysAtOnce*recordsPerKey)*KeysAtOnce + n%KeysAtOnce }

// Key is the key of record n.
func (l *Ledger) Key(n int) string { return l.name + "-" + strconv.Itoa(keyOf(n)) }

// Value is the value of record n. Its last part makes damage to the number show.
func (l *Ledger) Value(n int) []byte {
	value := strconv.AppendInt([]byte(l.name+" "), int64(n), 10)
	return strconv.AppendUint(append(value, ' '), uint64(crc32.ChecksumIEEE(value)), 16)
}

// Owns tells whether a key belongs to this stream, for destinations that several streams share.
func (l *Ledger) Owns(key string) bool { return strings.HasPrefix(key, l.name+"-") }

// Arrive enters one arrival. Call it in the order in which the destination holds a key's records.
func (l *Ledger) Arrive(key string, value []byte, identity string) {
	n := -1
	if fields := bytes.Fields(value); len(fields) == 3 {
		if number, err := strconv.Atoi(string(fields[1])); err == nil {
			n = number
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if n < 0 || n >= len(l.identities) || key != l.Key(n) || !bytes.Equal(value, l.Value(n)) || identity == "" {
		l.report.Damaged++
		l.report.note("never sent: key %q, value %q, identity %q", key, value, identity)
		return
	}
	state := &l.keys[keyOf(n)]
	checksum := max(crc32.ChecksumIEEE([]byte(identity)), 1)
	switch l.identities[n] {
	case 0:
		l.identities[n] = checksum
		l.report.Arrived++
		if n < state.highestArrived {
			l.report.OutOfOrder++
			l.report.note("record %d of key %s first arrived after record %d", n, key, state.highestArrived)
		}
	case checksum:
		l.report.Duplicates++
	default:
		l.report.Damaged++
		l.report.note("record %d came again under another identity, %s", n, identity)
	}
	state.highestArrived = max(state.highestArrived, n)
	state.lastArrived = n
}

// Outstanding is how many records were sent and have not arrived.
func (l *Ledger) Outstanding() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.identities) - l.report.Arrived
}

// Report counts as lost whatever has not arrived, so it is final only once the bridge has caught up.
func (l *Ledger) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	report := l.report
	report.Examples = append([]string(nil), report.Examples...)
	report.Sent = len(l.identities)
	for n, identity := range l.identities {
		if identity == 0 {
			report.Lost++
			if report.Lost <= maxExamples {
				report.note("record %d of key %s has not arrived", n, l.Key(n))
			}
		}
	}
	for _, key := range l.keys {
		if key.highestArrived == key.lastIssued && key.lastArrived != key.lastIssued {
			report.StaleKeys++
		}
	}
	return report
}

func (r *Report) note(format string, args ...any) {
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, fmt.Sprintf(format, args...))
	}
}

func (r Report) String() string {
	return fmt.Sprintf("%d sent, %d lost, %d out of order, %d damaged, %d duplicates, %d stale keys",
		r.Sent, r.Lost, r.OutOfOrder, r.Damaged, r.Duplicates, r.StaleKeys)
}

// AtLeastOnce is nil if records were sent, and each arrived whole and first in its key's order.
func (r Report) AtLeastOnce() error {
	if r.Sent == 0 || r.Lost > 0 || r.OutOfOrder > 0 || r.Damaged > 0 {
		return errors.New(strings.Join(append([]string{r.String()}, r.Examples...), "\n\t"))
	}
	return nil
}

// ExactlyOnce is AtLeastOnce with no duplicate.
func (r Report) ExactlyOnce() error {
	if err := r.AtLeastOnce(); err != nil || r.Duplicates == 0 {
		return err
	}
	return errors.New(r.String())
}
