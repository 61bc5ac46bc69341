package push

import (
	"sync/atomic"
	"time"
)

const (
	pulse = 250 * time.Millisecond
	// maxCatchUp is how long a busy process may need to read what came during a pause.
	maxCatchUp = 5 * time.Second
)

// A pauseWatch tells how old a request may be. After a pause of the process, the sockets hold
// requests that Pub/Sub has long given up, and they must not look new.
type pauseWatch struct {
	// caughtUp is a time by which everything that had reached the process has been looked at.
	caughtUp      atomic.Pointer[time.Time]
	previous, due time.Time
}

func (w *pauseWatch) start(now time.Time) {
	w.caughtUp.Store(&now)
	w.previous, w.due = now, now.Add(pulse)
}

func (w *pauseWatch) run(closed <-chan struct{}) {
	for {
		select {
		case <-closed:
			return
		case <-time.After(time.Until(w.due)):
			w.beat(time.Now())
		}
	}
}

// beat vouches for the beat before. One that comes late puts off the next by as much.
func (w *pauseWatch) beat(now time.Time) {
	w.caughtUp.Store(new(w.previous))
	w.previous, w.due = now, now.Add(pulse+min(now.Sub(w.due), maxCatchUp))
}
