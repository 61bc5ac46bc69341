//go:build chaos

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const (
	sessionTimeout = 6 * time.Second  // the least that Kafka allows by default
	ackDeadline    = 10 * time.Second // the least that Pub/Sub allows
	replicas       = 3
)

// A kind is one way to do harm, for a time between shortest and longest.
type kind struct {
	name              string
	shortest, longest time.Duration
	target            target
	inflict           func(*deployment, fault)
}

// A target is what a fault occupies. Faults on the same process or cluster queue up; all others overlap.
type target int

const (
	theNetwork target = iota
	aReplica
	theCluster
	theKeyServer
)

var kinds = []kind{
	{"SIGKILL", 0, time.Second, aReplica, (*deployment).kill},
	{"SIGTERM", 0, 0, aReplica, (*deployment).leave},
	{"replica leaves", 3 * time.Second, 6 * time.Second, aReplica, (*deployment).leave},
	{"replica joins", 3 * time.Second, 6 * time.Second, theNetwork, (*deployment).join},
	{"SIGSTOP within the session", 200 * time.Millisecond, sessionTimeout / 2, aReplica, (*deployment).pause},
	{"SIGSTOP past the session", sessionTimeout + time.Second, ackDeadline - time.Second, aReplica, (*deployment).pause},
	{"SIGSTOP past the lease", ackDeadline + time.Second, ackDeadline + 4*time.Second, aReplica, (*deployment).pause},
	{"Kafka connections dropped", 0, 0, theNetwork, func(w *deployment, _ fault) { w.kafka.Drop() }},
	{"Pub/Sub connections dropped", 0, 0, theNetwork, func(w *deployment, _ fault) { w.pubsub.Drop() }},
	{"Kafka replies lost", 300 * time.Millisecond, time.Second, theNetwork, func(w *deployment, f fault) { w.loseReplies(w.kafka, f) }},
	{"Pub/Sub replies lost", 300 * time.Millisecond, time.Second, theNetwork, func(w *deployment, f fault) { w.loseReplies(w.pubsub, f) }},
	{"Kafka unreachable", time.Second, 3 * time.Second, theNetwork, func(w *deployment, f fault) { w.during(f, w.kafka.Outage()) }},
	{"Pub/Sub unreachable", time.Second, 4 * time.Second, theNetwork, func(w *deployment, f fault) { w.during(f, w.pubsub.Outage()) }},
	{"Pub/Sub unavailable", time.Second, 4 * time.Second, theNetwork, func(w *deployment, f fault) { w.during(f, w.refusingCalls.raise()) }},
	{"push replies lost", 300 * time.Millisecond, time.Second, theNetwork, func(w *deployment, f fault) { w.during(f, w.losingPushReplies.raise()) }},
	{"ack IDs fail", time.Second, 3 * time.Second, theNetwork, func(w *deployment, f fault) { w.during(f, w.failingAckIDs.raise()) }},
	{"key rotated while its server is down", time.Second, 3 * time.Second, theKeyServer, (*deployment).rotateKeyUnseen},
	{"leader restarted", 0, 0, theCluster, func(w *deployment, _ fault) { w.cluster.restartLeader() }},
	{"leader killed", 0, 0, theCluster, func(w *deployment, _ fault) { w.cluster.killLeader() }},
	{"coordinator killed", 0, 0, theCluster, func(w *deployment, _ fault) { w.cluster.killCoordinator() }},
	{"leaders elected", 0, 0, theCluster, func(w *deployment, _ fault) { w.cluster.electLeaders() }},
	{"partitions reassigned", 0, 0, theCluster, func(w *deployment, _ fault) { w.cluster.reassign() }},
}

type fault struct {
	*kind
	lasts   time.Duration
	replica int
}

func (f fault) String() string {
	text := f.name
	if f.target == aReplica {
		text += fmt.Sprintf(", replica %d", f.replica)
	}
	if f.lasts > 0 {
		text += fmt.Sprintf(", %v", f.lasts.Round(time.Millisecond))
	}
	return text
}

// schedule deals faults from a deck of all kinds, shuffled anew when it runs out, so that
// even a short run meets every kind. It depends on nothing but the settings.
func schedule(s settings) []fault {
	random := rand.New(rand.NewPCG(s.seed, 0))
	var faults []fault
	var busyUntil [replicas]time.Duration
	for len(faults) < s.faults {
		for _, k := range random.Perm(len(kinds)) {
			f := fault{kind: &kinds[k]}
			if f.target == theCluster && !s.ownCluster {
				continue
			}
			f.lasts = f.shortest + time.Duration(random.Int64N(int64(f.longest-f.shortest)+1))
			if f.target == aReplica {
				now := time.Duration(len(faults)) * s.interval
				f.replica = slices.MinFunc(random.Perm(replicas), func(a, b int) int {
					return int((max(busyUntil[a], now) - max(busyUntil[b], now)).Milliseconds())
				})
				busyUntil[f.replica] = max(busyUntil[f.replica], now) + f.lasts
			}
			faults = append(faults, f)
		}
	}
	return faults[:s.faults]
}

func TestSeedDecidesTheSchedule(t *testing.T) {
	s := settings{seed: 7, faults: len(kinds), interval: time.Second, ownCluster: true}
	first := schedule(s)
	if again := schedule(s); !slices.Equal(first, again) {
		t.Errorf("one seed gave two schedules:\n%v\n%v", first, again)
	}
	for i := range kinds {
		if !slices.ContainsFunc(first, func(f fault) bool { return f.kind == &kinds[i] }) {
			t.Errorf("the first %d faults lack %s", len(first), kinds[i].name)
		}
	}
	if defaultFaults < len(kinds) {
		t.Errorf("a run of %d faults cannot meet all %d kinds", defaultFaults, len(kinds))
	}
	s.seed++
	if slices.Equal(first, schedule(s)) {
		t.Error("two seeds gave one schedule")
	}
}
