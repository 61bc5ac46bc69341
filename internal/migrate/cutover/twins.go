package cutover

import "slices"

// twins are the copies of a record that Kafka has more than once, after a publisher's retry or a bridge's crash.
// Their messages cannot be told apart, so they are consumed only once all the copies are. To ack them sooner would
// leave a key on an older record, which the group has read in between.
type twins struct {
	copies []place
	// seen is how many of the copies, from the first, are marked as seen.
	seen int
}

// addTwin enters another copy of the record that places has. The caller holds mu.
func (l *ledger) addTwin(id digest, p place) {
	if l.twins[id] == nil {
		l.twins[id] = &twins{copies: []place{l.places[id]}}
	}
	t := l.twins[id]
	if l.move.follower != nil && slices.ContainsFunc(t.copies, place.consumed) {
		l.markSeen(p) // Its message may be acked already, and the group has had the record.
	}
	t.copies, l.moreCopies = append(t.copies, p), l.moreCopies+1
}

// locate returns the place that says whether a message is consumed: that of an unconsumed copy, if there is one.
// again says that the group has consumed another copy. The caller holds mu.
func (l *ledger) locate(m message) (p place, again bool) {
	if m.place.partition != nil {
		return m.place, false
	}
	if t := l.twins[m.id]; t != nil {
		for _, p := range t.copies {
			if !p.consumed() {
				return p, slices.ContainsFunc(t.copies, place.consumed)
			}
		}
	}
	return l.places[m.id], false
}

// forget drops the places of the oldest records that are done with. The newer ones stay, for a twin that is yet to come.
func (l *ledger) forget() {
	for ; len(l.spent) > l.limit/4; l.spent = l.spent[1:] {
		if l.twins[l.spent[0]] == nil {
			delete(l.places, l.spent[0])
		}
	}
}

// countTwins looks at the records of which the group has consumed some copies. coming has those whose messages count
// as repeats already. A copy that the bridge has yet to publish is one more.
func (l *ledger) countTwins(coming map[digest]bool, t *tally) {
	for id, of := range l.twins {
		if _, again := l.locate(message{id: id}); !again {
			continue
		}
		var later int64
		for _, p := range of.copies {
			if !p.consumed() && p.offset >= p.partition.published {
				w, bit := l.bit(p)
				later += count(w.listed[awaited] & bit)
			}
		}
		l.move.Repeats += later
		if later == 0 && !coming[id] {
			t.passed++
		}
	}
}
