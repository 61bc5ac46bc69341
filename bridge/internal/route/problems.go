package route

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/bridge/health"
)

const (
	maxProblemsShown = 20
	maxCauseBytes    = 600
)

var bySeverity = []health.State{health.Running, health.Retrying, health.Held, health.Halted}

// Problems are the open problems of one owner, such as a partition, each under a name of the owner's choice.
// They end with their owner: after Close nothing can be added, so a late callback cannot leave a route stuck.
type Problems struct {
	board  *board
	closed bool // guarded by board.mu
}

// A board holds the problems of all of a route's owners, and logs them as they come and go.
// A problem that several owners have is shown and logged once.
type board struct {
	log *zap.Logger

	mu   sync.Mutex
	open map[problemKey]health.Problem
}

type problemKey struct {
	owner *Problems
	name  string
}

// NewProblems returns an empty set for a new owner, who must close it.
func (r *Route) NewProblems() *Problems { return &Problems{board: &r.board} }

// Set opens a problem, or changes the one that is open under this name.
func (ps *Problems) Set(name string, p health.Problem) {
	if len(p.Cause) > maxCauseBytes {
		p.Cause = p.Cause[:maxCauseBytes] + "…"
	}
	p.Cause = strings.ToValidUTF8(p.Cause, "")
	b, key := ps.board, problemKey{ps, name}
	b.mu.Lock()
	defer b.mu.Unlock()
	if ps.closed {
		return
	}
	previous, existed := b.open[key]
	p.Since = previous.Since
	if !existed {
		p.Since = time.Now()
	}
	if p != previous && !b.has(func(other health.Problem) bool { return same(other, p) }) {
		fields := []zap.Field{zap.String("where", p.Where), zap.String("cause", p.Cause), zap.String("cure", p.Cure)}
		switch p.State {
		case health.Running:
			b.log.Warn("warning", fields...)
		case health.Retrying:
			b.log.Warn(string(p.State), fields...)
		default:
			b.log.Error(string(p.State), fields...)
		}
	}
	b.open[key] = p
}

// Clear ends a problem that has been solved.
func (ps *Problems) Clear(name string) {
	ps.board.mu.Lock()
	defer ps.board.mu.Unlock()
	ps.board.solve(problemKey{ps, name})
}

// Replace makes current the owner's only problems. The others count as solved.
func (ps *Problems) Replace(current map[string]health.Problem) {
	ps.board.mu.Lock()
	for key := range ps.board.open {
		if _, still := current[key.name]; key.owner == ps && !still {
			ps.board.solve(key)
		}
	}
	ps.board.mu.Unlock()
	for name, p := range current {
		ps.Set(name, p)
	}
}

// Forget drops the owner's problems without saying that they were solved.
func (ps *Problems) Forget() {
	ps.board.mu.Lock()
	defer ps.board.mu.Unlock()
	maps.DeleteFunc(ps.board.open, func(key problemKey, _ health.Problem) bool { return key.owner == ps })
}

// Close forgets the problems of an owner that has gone.
func (ps *Problems) Close() {
	ps.board.mu.Lock()
	ps.closed = true
	ps.board.mu.Unlock()
	ps.Forget()
}

func (b *board) solve(key problemKey) {
	p, existed := b.open[key]
	delete(b.open, key)
	stillStuck := func(other health.Problem) bool { return other.Where == p.Where && other.State != health.Running }
	if existed && p.State != health.Running && !b.has(stillStuck) {
		b.log.Info("recovered", zap.String("where", p.Where), zap.Duration("after", time.Since(p.Since).Round(time.Millisecond)))
	}
}

func (b *board) has(match func(health.Problem) bool) bool {
	for _, p := range b.open {
		if match(p) {
			return true
		}
	}
	return false
}

func (b *board) list() []health.Problem {
	b.mu.Lock()
	all := slices.Collect(maps.Values(b.open))
	b.mu.Unlock()
	slices.SortFunc(all, func(a, b health.Problem) int {
		return cmp.Or(slices.Index(bySeverity, b.State)-slices.Index(bySeverity, a.State),
			cmp.Compare(a.Where, b.Where), cmp.Compare(a.Cause, b.Cause), a.Since.Compare(b.Since))
	})
	all = slices.CompactFunc(all, same)
	return append([]health.Problem{}, all[:min(len(all), maxProblemsShown)]...)
}

func same(a, b health.Problem) bool { return a.Where == b.Where && a.Cause == b.Cause }
