//go:build chaos

package chaos

import (
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/pubsubd"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A deployment is the replicas, the two systems and the network between them.
type deployment struct {
	t             *testing.T
	runner        *harness.Runner
	routes        []route
	kafka, pubsub *harness.Proxy
	config        string
	balancer      *balancer
	serviceFaults

	replicas [replicas]replica
	// cluster is nil unless the run has one of its own.
	cluster     *cluster
	clusterBusy atomic.Bool
	keys        *issuer.Issuer
	keysBusy    sync.Mutex
	// faults are those under way.
	faults sync.WaitGroup
}

type replica struct {
	busy    sync.Mutex
	process *harness.Process
	env     []string
}

func newDeployment(t *testing.T, ownCluster bool) *deployment {
	w := &deployment{t: t}
	if ownCluster {
		w.cluster = startCluster(t)
		w.runner = w.cluster.runner
	} else {
		w.runner = harness.New(t)
	}
	r := w.runner
	r.CreateStateTopic()
	var err error
	w.keys, err = issuer.Start()
	rig.Must(t, err)
	t.Cleanup(w.keys.Close)
	r.Server.SetPushIssuer(w.keys)
	r.Server.SetPushPace(pubsubd.PushPace{MaxBackoff: time.Second})
	w.balancer = &balancer{t: t, server: r.Server, backends: map[*harness.Process]string{}}
	w.injectInto(r.Server)
	w.routes = newRoutes(r)
	var entries []string
	for _, route := range w.routes {
		entries = append(entries, route.Route)
	}
	// With a round trip like a real network's, a fault is likely to find records in flight.
	r.Server.SetLatency(40 * time.Millisecond)
	w.kafka, w.pubsub = harness.NewKafkaProxy(t, r.Brokers...), harness.NewProxy(t, r.Server.Addr())
	w.config = r.Config(`
kafka: {brokers: ["%s"], session_timeout: %v}
pubsub: {ack_deadline: %v}
defaults: {retry: {max_backoff: 1s}}
push: {listen: "127.0.0.1:0", url: "https://%s", service_account: %s, keys_url: %q}
routes: [%s]
`, strings.Join(w.kafka.Addrs, `", "`), sessionTimeout, ackDeadline, pushHost, pushAccount, w.keys.KeysURL(), strings.Join(entries, ", "))

	w.replicas[0].env = []string{"TOPICFERRY_KAFKA_INSTANCE_ID=static"}
	// This one reads from followers, so that both ways of reading meet every fault.
	w.replicas[1].env = []string{"TOPICFERRY_KAFKA_RACK=zone-2"}
	for i := range w.replicas {
		w.replicas[i].process = w.start(w.replicas[i].env...)
	}
	return w
}

// begin inflicts a fault in the background.
func (w *deployment) begin(f fault) {
	if f.target == theCluster {
		w.clusterBusy.Store(true)
	}
	w.faults.Go(func() {
		switch f.target {
		case aReplica:
			w.replicas[f.replica].busy.Lock()
			defer w.replicas[f.replica].busy.Unlock()
		case theCluster:
			defer w.clusterBusy.Store(false)
		case theKeyServer:
			w.keysBusy.Lock()
			defer w.keysBusy.Unlock()
		}
		if !w.t.Failed() {
			f.inflict(w, f)
		}
	})
}

func (w *deployment) start(env ...string) *harness.Process {
	process := w.runner.Start(w.config, append([]string{"PUBSUB_EMULATOR_HOST=" + w.pubsub.Addr}, env...)...)
	process.Addr() // from here on it handles SIGTERM
	w.balancer.add(process)
	return process
}

// stop sends SIGTERM. Another fault may keep the replica from draining, but not from ending in good order.
func (w *deployment) stop(process *harness.Process) {
	process.Signal(syscall.SIGTERM)
	w.balancer.remove(process)
	if code := process.Wait().Code; code != 0 {
		w.t.Errorf("%v ended with code %d after SIGTERM", process, code)
	}
}

func (w *deployment) kill(f fault) {
	r := &w.replicas[f.replica]
	r.process.Signal(syscall.SIGKILL)
	w.balancer.remove(r.process)
	r.process.Wait()
	time.Sleep(f.lasts)
	r.process = w.start(r.env...)
}

func (w *deployment) leave(f fault) {
	r := &w.replicas[f.replica]
	w.stop(r.process)
	time.Sleep(f.lasts)
	r.process = w.start(r.env...)
}

func (w *deployment) join(f fault) {
	guest := w.start()
	w.during(f, func() { w.stop(guest) })
}

func (w *deployment) pause(f fault) {
	process := w.replicas[f.replica].process
	process.Signal(syscall.SIGSTOP)
	w.balancer.remove(process)
	w.during(f, func() { process.Signal(syscall.SIGCONT) })
	w.balancer.add(process)
}

func (w *deployment) loseReplies(proxy *harness.Proxy, f fault) {
	release := proxy.HoldReplies()
	w.during(f, proxy.Drop)
	release()
}

// rotateKeyUnseen gives pushes a token that no replica can check until the key server is back.
func (w *deployment) rotateKeyUnseen(f fault) {
	w.keys.SetDown(true)
	if err := w.keys.Rotate(); err != nil {
		w.t.Error(err)
	}
	w.keys.Retire()
	w.during(f, func() { w.keys.SetDown(false) })
}

// during lets a fault last its time, and then ends it.
func (*deployment) during(f fault, end func()) {
	time.Sleep(f.lasts)
	end()
}
