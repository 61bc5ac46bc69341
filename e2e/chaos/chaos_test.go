//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/e2e/internal/ledger"
)

type settings struct {
	seed       uint64
	faults     int
	records    int
	interval   time.Duration
	ownCluster bool
	plant      string
}

const defaultFaults = 32

var flags settings

func TestMain(m *testing.M) {
	flag.Uint64Var(&flags.seed, "seed", 1, "seed of the fault schedule")
	flag.IntVar(&flags.faults, "faults", defaultFaults, "number of faults")
	flag.IntVar(&flags.records, "records", 100_000, "number of records, half in each direction; pull, exactly-once and push add a quarter")
	flag.DurationVar(&flags.interval, "interval", time.Second, "least time between the starts of two faults")
	flag.BoolVar(&flags.ownCluster, "own-cluster", true, "run three brokers of Apache Kafka, with their faults; false uses kfake or "+harness.BrokersVariable)
	flag.StringVar(&flags.plant, "plant", "", "make the run fail with a planted loss or swap")
	os.Exit(harness.Main(m))
}

func TestChaos(t *testing.T) {
	t.Parallel()
	for route, report := range run(t, flags) {
		if err := report.AtLeastOnce(); err != nil {
			t.Errorf("%s, seed %d: %v", route, flags.seed, err)
		}
	}
}

func TestPlantedErrorsFailTheRun(t *testing.T) {
	for plant, want := range map[string]ledger.Report{"loss": {Lost: 1}, "swap": {OutOfOrder: 1}} {
		t.Run(plant, func(t *testing.T) {
			t.Parallel()
			reports := run(t, settings{seed: flags.seed, faults: 3, records: 6000, interval: time.Second, plant: plant})
			for route, got := range reports {
				if got.AtLeastOnce() == nil || got.Lost != want.Lost || got.OutOfOrder != want.OutOfOrder || got.Damaged != 0 {
					t.Errorf("%s: %v; want %d lost and %d out of order", route, got, want.Lost, want.OutOfOrder)
				}
			}
		})
	}
}

const (
	// Each fault has its share of the records, sent in bursts just before and after it begins.
	burstsPerFault    = 20
	burstsBeforeFault = 5
	// The first fault of a volley meets a working bridge, and the second one that is recovering.
	faultsPerVolley = 2
	// trickle is the size of the further bursts, sent while the run waits for the cluster.
	trickle = 2
)

// run sends records both ways under the schedule's faults, and returns the verdict on each route.
func run(t *testing.T, s settings) map[string]ledger.Report {
	perDirection, bursts := (s.records+1)/2, s.faults*burstsPerFault
	if least := 4 * ledger.KeysAtOnce * pushDivisor; s.faults < 1 || s.records < least {
		t.Fatalf("a run needs at least 1 fault and %d records", least)
	}
	w := newDeployment(t, s.ownCluster)
	defer w.faults.Wait()
	for _, c := range w.routes {
		plant(t, c.Stream, s.plant, perDirection/c.divisor/3)
	}

	began, sent := time.Now(), make([]int, len(w.routes))
	pace := time.NewTicker(s.interval / burstsPerFault)
	defer pace.Stop()
	// A fault of the cluster outlasts its share of the records, and must not find the routes idle.
	outlastClusterFault := func() {
		for w.clusterBusy.Load() {
			for _, c := range w.routes {
				c.write(trickle)
			}
			<-pace.C
		}
	}
	for i, f := range schedule(s) {
		if f.target == theCluster {
			outlastClusterFault()
		}
		if i%faultsPerVolley == 0 {
			awaitProgress(t, w.routes, min(perDirection/3, 400_000))
		}
		for burst := range burstsPerFault {
			if burst == burstsBeforeFault {
				t.Logf("%4.0fs fault %d: %v (outstanding: %s)", time.Since(began).Seconds(), i+1, f, outstandingOn(w.routes))
				w.begin(f)
			}
			for r, c := range w.routes {
				due := perDirection / c.divisor * (i*burstsPerFault + burst + 1) / bursts
				c.write(due - sent[r])
				sent[r] = due
			}
			<-pace.C
		}
		if t.Failed() {
			t.FailNow()
		}
	}
	outlastClusterFault()
	w.faults.Wait()

	for _, c := range w.routes {
		c.Flush()
		c.Verdict()
	}
	// Whatever a replica still holds must show before the final count.
	for i := range w.replicas {
		w.replicas[i].process.Stop()
	}
	reports := map[string]ledger.Report{}
	for _, c := range w.routes {
		reports[c.Name] = c.Verdict()
		t.Logf("%s: %v", c.Name, reports[c.Name])
	}
	t.Logf("pushes by status (0 is no answer): %v; %d push replies lost, %d ack IDs failed",
		w.runner.Server.PushStats(pushSubscription).Answers, w.losingPushReplies.hits.Load(), w.failingAckIDs.hits.Load())
	t.Logf("seed %d: %d faults in %v", s.seed, s.faults, time.Since(began).Round(time.Second))
	return reports
}

// awaitProgress waits until records arrive on each route, and not too many are outstanding. So it
// cannot pass by sitting out the faults and moving everything afterwards, and the sandbox's memory is bounded.
func awaitProgress(t *testing.T, routes []route, mostOutstanding int) {
	t.Helper()
	before := map[route]int{}
	for _, c := range routes {
		before[c] = c.Outstanding()
	}
	for _, c := range routes {
		c.Flush()
		began := time.Now()
		harness.Eventually(t, func() error {
			outstanding := c.Outstanding()
			// What is outstanding of a settled source is lost, which the verdict reports.
			if outstanding < before[c] && outstanding <= mostOutstanding/c.divisor || outstanding == 0 || c.Settled() == nil {
				return nil
			}
			return fmt.Errorf("%s has stalled with %d records outstanding", c.Name, outstanding)
		})
		if waited := time.Since(began); waited > time.Second {
			t.Logf("      waited %v for %s", waited.Round(time.Second), c.Name)
		}
	}
}

// plant tampers with one record behind the ledger's back. At the destination,
// that looks exactly like a bridge that lost it or let the next one of its key overtake it.
func plant(t *testing.T, stream *harness.Stream, what string, victim int) {
	write, successor := stream.Write, victim+ledger.KeysAtOnce
	if what != "" && what != "loss" && what != "swap" {
		t.Fatalf("-plant is %q, want loss or swap", what)
	}
	for stream.Key(victim) != stream.Key(successor) {
		victim, successor = victim-1, successor-1
	}
	stream.Write = func(n int) {
		if what == "" || n != victim {
			write(n)
		}
		if what == "swap" && n == successor {
			write(victim)
		}
	}
}
