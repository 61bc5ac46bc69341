package fetch

import (
	"slices"
	"sync"
	"time"
)

const (
	maxResponseBytes = 8 << 20
	// maxBudgetWait is how long a broker that does not answer can keep the others waiting for its reserved room.
	maxBudgetWait = 500 * time.Millisecond
)

// The budget shares the readers' room among the requests in flight, whatever the number of brokers.
// It counts memory, which is a response's size once it is inflated and encoded.
type budget struct {
	room func() int64

	mu       sync.Mutex
	reserved int64
	byGroup  map[any]int64
	// line has the loops that wait, the one that has waited longest first.
	line      []*claim
	lastGrant time.Time
}

// A claim is a loop's place in the line. The loop keeps its place while its readers are full, but room is set
// aside for it only while one of them can take records.
// Otherwise the room would always go to the loop that is woken first.
type claim struct {
	loop    *loop
	readers []Reader
	cost    int64
	renewed time.Time
	// onWire is the cost of the loop's requests that are unanswered. Only the loop touches it.
	onWire int64
}

// A grant is what one request has reserved.
type grant struct {
	// slots is how many of those asked for it covers, and wire the size of their records in the response.
	slots, wire int
	cost        int64
	byGroup     map[any]int64
}

// reserve covers as many of the slots as there is room for, moving those to the front.
// With a claim, it leaves room for those that have waited longer, and waits in line if it gets nothing.
func (a *budget) reserve(slots []*slot, c *claim, now time.Time) (g grant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	room := a.room()
	ahead, aheadByGroup := a.ahead(c, room, now)
	for i, s := range slots {
		wire, cost, group := s.expected(), s.cost(room), s.demand.Group
		taken, groupTaken := a.reserved+ahead, a.byGroup[group]+aheadByGroup[group]
		// A read cannot be cut to fit, so the first goes whatever its size.
		fits := (taken == 0 || taken+cost <= room) && (group == nil || groupTaken == 0 || groupTaken+cost <= s.demand.GroupRoom)
		if !fits && now.Sub(a.lastGrant) < maxBudgetWait || g.slots > 0 && (g.wire+wire > maxResponseBytes || g.cost+cost > room/2) {
			continue
		}
		// A broker that hangs must leave some room to the others, however many requests it has been sent.
		if c != nil && c.onWire > 0 && (!fits || c.onWire+g.cost+cost > room*3/4) {
			continue
		}
		if g.byGroup == nil {
			g.byGroup = map[any]int64{}
		}
		copy(slots[g.slots+1:i+1], slots[g.slots:i])
		slots[g.slots] = s
		g.slots, g.wire, g.cost = g.slots+1, g.wire+wire, g.cost+cost
		g.byGroup[group] += cost
		a.byGroup[group] += cost
		a.reserved, a.lastGrant = a.reserved+cost, now
	}
	if c != nil && g.slots > 0 {
		a.leave(c)
	} else if c != nil && len(slots) > 0 {
		c.cost = slots[0].cost(room)
	}
	return g
}

// cost is the memory that a slot's records are likely to come to. Until a batch has been seen,
// few requests may be in flight, since a broker sends the first batch whatever its size.
func (s *slot) cost(room int64) int64 {
	cost := int64(float64(s.expected()) * s.sizing.inflation)
	if s.sizing.batch == 0 {
		return max(cost, room/8)
	}
	return cost
}

// ahead adds up the claims before c that could be met.
func (a *budget) ahead(c *claim, room int64, now time.Time) (total int64, byGroup map[any]int64) {
	if c == nil {
		return 0, nil
	}
	byGroup = map[any]int64{}
	for _, other := range a.line {
		if other == c || total >= room {
			break
		} else if now.Sub(other.renewed) > 2*longPoll {
			continue
		}
		for _, reader := range other.readers {
			if demand := reader.Demand(); demand.Room > 0 {
				cost := max(other.cost, minPartitionBytes)
				total, byGroup[demand.Group] = total+cost, byGroup[demand.Group]+cost
				break
			}
		}
	}
	return total, byGroup
}

// queue says which readers a loop waits for, whether or not they have room. With none it leaves the line.
func (a *budget) queue(c *claim, readers []Reader, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c.readers, c.renewed = readers, now
	if len(readers) == 0 {
		a.leave(c)
	} else if !slices.Contains(a.line, c) {
		a.line = append(a.line, c)
	}
}

func (a *budget) leave(c *claim) {
	if i := slices.Index(a.line, c); i >= 0 {
		a.line = slices.Delete(a.line, i, i+1)
		a.wake()
	}
}

// extend adds memory that a response has taken beyond its grant.
func (a *budget) extend(g grant, excess int64) grant {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reserved, g.cost = a.reserved+excess, g.cost+excess
	return g
}

func (a *budget) release(g grant) {
	if g.slots == 0 && g.cost == 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reserved -= g.cost
	for group, cost := range g.byGroup {
		a.byGroup[group] -= cost
		if a.byGroup[group] == 0 {
			delete(a.byGroup, group)
		}
	}
	a.wake()
}

func (a *budget) wake() {
	for _, c := range a.line {
		c.loop.wake()
	}
}
