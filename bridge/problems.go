package bridge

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

// problems holds a route's open problems, each under the name of whatever will clear it,
// and logs them as they come and go. Partitions that suffer the same problem show it once.
type problems struct {
	log *zap.Logger

	mu   sync.Mutex
	open map[string]health.Problem
}

func (ps *problems) set(owner string, p health.Problem) {
	if len(p.Cause) > maxCauseBytes {
		p.Cause = p.Cause[:maxCauseBytes] + "…"
	}
	p.Cause = strings.ToValidUTF8(p.Cause, "")
	ps.mu.Lock()
	defer ps.mu.Unlock()
	previous, existed := ps.open[owner]
	p.Since = previous.Since
	if !existed {
		p.Since = time.Now()
	}
	if p != previous && !ps.has(func(other health.Problem) bool { return other.Where == p.Where && other.Cause == p.Cause }) {
		fields := []zap.Field{zap.String("where", p.Where), zap.String("cause", p.Cause), zap.String("cure", p.Cure)}
		switch p.State {
		case health.Running:
			ps.log.Warn("warning", fields...)
		case health.Retrying:
			ps.log.Warn(string(p.State), fields...)
		default:
			ps.log.Error(string(p.State), fields...)
		}
	}
	ps.open[owner] = p
}

// clear ends a problem that has been solved.
func (ps *problems) clear(owner string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, existed := ps.open[owner]
	delete(ps.open, owner)
	if existed && p.State != health.Running && !ps.has(func(other health.Problem) bool { return other.Where == p.Where && other.State != health.Running }) {
		ps.log.Info("recovered", zap.String("where", p.Where), zap.Duration("after", time.Since(p.Since).Round(time.Millisecond)))
	}
}

// forget drops the problems of a worker that has gone, solved or not.
func (ps *problems) forget(prefix string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	maps.DeleteFunc(ps.open, func(owner string, _ health.Problem) bool { return strings.HasPrefix(owner, prefix) })
}

// replace makes current the only problems under prefix.
func (ps *problems) replace(prefix string, current map[string]health.Problem) {
	ps.mu.Lock()
	owners := slices.Collect(maps.Keys(ps.open))
	ps.mu.Unlock()
	for _, owner := range owners {
		name, ours := strings.CutPrefix(owner, prefix)
		if _, still := current[name]; ours && !still {
			ps.clear(owner)
		}
	}
	for name, p := range current {
		ps.set(prefix+name, p)
	}
}

func (ps *problems) has(match func(health.Problem) bool) bool {
	for _, p := range ps.open {
		if match(p) {
			return true
		}
	}
	return false
}

func (ps *problems) list() []health.Problem {
	ps.mu.Lock()
	all := slices.Collect(maps.Values(ps.open))
	ps.mu.Unlock()
	slices.SortFunc(all, func(a, b health.Problem) int {
		return cmp.Or(slices.Index(bySeverity, b.State)-slices.Index(bySeverity, a.State),
			cmp.Compare(a.Where, b.Where), cmp.Compare(a.Cause, b.Cause), a.Since.Compare(b.Since))
	})
	all = slices.CompactFunc(all, func(a, b health.Problem) bool { return a.Where == b.Where && a.Cause == b.Cause })
	return append([]health.Problem{}, all[:min(len(all), maxProblemsShown)]...)
}
