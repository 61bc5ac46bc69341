package benchpubsub

import (
	"slices"
	"sync"
	"time"
)

// Subscription is an ordered backlog. Its keys are dealt to the open streams, and a key moves
// to another stream only once it has no message out. Leases lapse only after their stream has ended.
type Subscription struct {
	messages *Messages

	mu        sync.Mutex
	changed   sync.Cond
	available int
	states    []messageState
	keys      []keyState
	streams   []*stream
	pullTurn  int // the turn that Pull calls share
	progress  Progress
}

// Progress is how far a subscription has been read.
type Progress struct {
	// Sent and Acked count distinct messages.
	Sent, Acked int
	PeakStreams int
}

type messageState struct{ sent, out, acked bool }

type keyState struct {
	next  int // the serial number of the next message to send
	out   int
	owner *stream // the stream that has the key's messages out
}

type stream struct {
	// maxMessages and maxBytes are the stream's flow control. Zero is no limit.
	maxMessages, maxBytes int
	out                   int
	turn                  int // which of the stream's keys sends next
	ended                 bool
	// single is a Pull call, which may take any key that has nothing out.
	single bool
}

// NewSubscription has no message to deliver until Release is called.
func NewSubscription(messages *Messages) *Subscription {
	s := &Subscription{
		messages: messages,
		states:   make([]messageState, messages.backlog.Records),
		keys:     make([]keyState, messages.backlog.Keys),
	}
	s.changed.L = &s.mu
	for i := range s.keys {
		s.keys[i].next = i
	}
	return s
}

// Release makes the first count messages available.
func (s *Subscription) Release(count int) {
	s.change(func() { s.available = min(count, len(s.states)) })
}

// Progress says how far the subscription has been read.
func (s *Subscription) Progress() Progress {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.progress
}

func (s *Subscription) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.changed.Broadcast()
}

func (s *Subscription) open(st *stream) {
	s.change(func() {
		s.streams = append(s.streams, st)
		s.progress.PeakStreams = max(s.progress.PeakStreams, len(s.streams))
	})
}

// end stops a stream. What it has out can still be acked until the lease lapses.
func (s *Subscription) end(st *stream, lease time.Duration) {
	s.change(func() {
		st.ended = true
		s.streams = slices.DeleteFunc(s.streams, func(open *stream) bool { return open == st })
		if st.out > 0 {
			time.AfterFunc(lease, func() { s.lapse(st) })
		}
	})
}

func (s *Subscription) lapse(st *stream) {
	s.change(func() {
		for serial := range s.states {
			if s.states[serial].out && s.keyOf(serial).owner == st {
				s.rewind(serial)
			}
		}
	})
}

// take waits for messages that the stream may send, and appends up to limit of them. It appends none once the stream has ended.
func (s *Subscription) take(st *stream, serials []int, limit int) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !st.ended {
		serials = s.deal(st, serials, limit)
		if len(serials) > 0 {
			break
		}
		s.changed.Wait()
	}
	return serials
}

// deal goes round the stream's keys, a message at a time, which is the order that they were published in.
// A Pull call gets pullBatch of a key at a time.
func (s *Subscription) deal(st *stream, serials []int, limit int) []int {
	position, streams, inARow := slices.Index(s.streams, st), len(s.streams), 1
	if st.single {
		position, streams, inARow, st.turn = 0, 1, pullBatch, s.pullTurn
		defer func() { s.pullTurn = st.turn }()
	}
	ownKeys := (len(s.keys) - position + streams - 1) / streams
	for passed := 0; passed < ownKeys*inARow && len(serials) < limit && s.hasRoom(st); st.turn++ {
		key := &s.keys[position+st.turn/inARow%ownKeys*streams]
		if key.next >= s.available || key.out > 0 && key.owner != st {
			passed++
			continue
		}
		state := &s.states[key.next]
		if !state.sent {
			s.progress.Sent++
		}
		state.sent, state.out = true, true
		serials = append(serials, key.next)
		key.next, key.owner = key.next+len(s.keys), st
		key.out++
		st.out++
		passed = 0
	}
	return serials
}

func (s *Subscription) hasRoom(st *stream) bool {
	return (st.maxMessages <= 0 || st.out < st.maxMessages) && (st.maxBytes <= 0 || st.out*s.messages.size() < st.maxBytes)
}

func (s *Subscription) ack(serials []int) {
	s.change(func() {
		for _, serial := range serials {
			s.ackOne(serial)
		}
	})
}

func (s *Subscription) ackOne(serial int) {
	if !s.wasSent(serial) {
		return
	}
	s.takeBack(serial)
	if !s.states[serial].acked {
		s.states[serial].acked = true
		s.progress.Acked++
	}
}

func (s *Subscription) nack(serials []int) {
	s.change(func() {
		for _, serial := range serials {
			if s.wasSent(serial) && s.states[serial].out {
				s.rewind(serial)
			}
		}
	})
}

// rewind has a message sent again, and with it all the later ones of its key, as the real service does.
func (s *Subscription) rewind(serial int) {
	key := s.keyOf(serial)
	for later := serial; later < key.next; later += len(s.keys) {
		s.takeBack(later)
	}
	key.next = serial
}

func (s *Subscription) takeBack(serial int) {
	if state := &s.states[serial]; state.out {
		key := s.keyOf(serial)
		state.out = false
		key.out--
		key.owner.out--
	}
}

func (s *Subscription) wasSent(serial int) bool {
	return serial >= 0 && serial < len(s.states) && s.states[serial].sent
}

func (s *Subscription) keyOf(serial int) *keyState { return &s.keys[serial%len(s.keys)] }
