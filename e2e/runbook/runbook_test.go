//go:build runbook

package runbook

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/e2e/internal/ledger"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func TestRunbook(t *testing.T) {
	python, kafka := findPython(t), harness.StartCluster(t, 1, "")

	for server, start := range map[string]func(testing.TB) string{"emulator": harness.StartEmulator, "sandbox": harness.StartSandbox} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			pubsub := start(t)
			newOperator := func(t *testing.T) *operator {
				t.Parallel()
				return &operator{Runner: harness.NewAt(t, kafka.Addrs, pubsub), t: t, pubsub: pubsub}
			}
			t.Run("undisturbed", func(t *testing.T) { newMigration(newOperator(t), python, false).play() })
			t.Run("killed", func(t *testing.T) { newMigration(newOperator(t), python, true).play() })
			t.Run("repairs", func(t *testing.T) { playRepairs(newOperator(t)) })
		})
	}
}

// rounds is how many records of each key a producer writes at a time. The bridge publishes those in one request.
const rounds = 3

// A migration is one topic, with a producer and a consuming application that both change sides.
type migration struct {
	*operator
	python, topic, route string
	// kills says that each command is killed at each of its steps before it may finish.
	kills bool

	toKafka, toPubSub *harness.Stream
	stopProducer      func()
	// inKafka follows the Kafka topic, which must have each record once, wherever it was written.
	inKafka  *ledger.Ledger
	written  atomic.Int64
	requests requests
	bridge   *harness.Process
}

func newMigration(o *operator, python string, kills bool) *migration {
	o.config = filepath.Join(o.t.TempDir(), "topicferry.yaml")
	m := &migration{operator: o, python: python, kills: kills, topic: o.KafkaTopic("orders", 4), inKafka: ledger.New("order")}
	m.toKafka, m.toPubSub = o.KafkaStream("order", m.topic), o.PubSubStream("order", m.topic)
	m.toPubSub.Ledger = m.toKafka.Ledger
	for _, stream := range []*harness.Stream{m.toKafka, m.toPubSub} {
		// Each verify reads the history so far. At full speed, a slow one would leave the next ever more to do.
		stream.Rounds, stream.Pause = rounds, time.Second
		write := stream.Write
		stream.Write = func(n int) {
			m.inKafka.Issue(1)
			m.written.Add(1)
			write(n)
		}
	}
	o.ReadKafka(m.topic, func(record *kgo.Record) { m.inKafka.Arrive(string(record.Key), record.Value, "kafka") })
	return m
}

func (m *migration) play() {
	billing := &application{migration: m, group: m.Name("billing"), seen: m.toKafka.Ledger}
	m.toKafka.Send(2000)
	m.stopProducer = m.toKafka.Flow()
	billing.consumeKafka(behind)
	harness.Eventually(m.t, func() error { return m.hasCommitted(billing.group) })

	m.mirror()
	repeats := m.cutOver(billing)
	// The subscriber starts late, so it is behind when the producer moves.
	m.moveProducer()
	billing.consumePubSub()
	billing.awaitProgress()
	m.run("verify", "Both sides agree")
	billing.stop()
	billing.wantRepeats("cutover", repeats)

	overlap := m.rollBack(billing)
	billing.consumeKafka(0)
	billing.awaitProgress()
	m.stopProducer()
	m.awaitAll(m.inKafka)
	m.awaitAll(billing.seen)
	billing.stop()
	billing.wantRepeats("rollback", overlap)

	m.t.Logf("the application: %s", billing.seen.Report())
	if err := billing.seen.Report().AtLeastOnce(); err != nil {
		m.t.Errorf("the application got %v", err)
	}
	if err := m.inKafka.Report().ExactlyOnce(); err != nil {
		m.t.Errorf("Kafka has %v", err)
	}
	m.run("plan --check", "Nothing to change")
	m.bridge.Stop()
}

// command runs one of the runbook's commands until it has exited 0. For cutover, atReady stops the consumers.
// It also returns what the killed runs have said.
func (m *migration) command(line string, atReady func()) (stdout, earlier string) {
	m.t.Helper()
	switch {
	case m.kills:
		return m.runKilled(line, atReady)
	case atReady == nil:
		return m.run(line), ""
	}
	process := m.spawn(m.Env(), line)
	process.AwaitLog(readyLine)
	atReady()
	stopped := time.Now()
	stdout = m.expect(process)
	m.t.Logf("%s: the group paused for %s", line, time.Since(stopped).Round(100*time.Millisecond))
	return stdout, ""
}

// mirror goes from no config to a verified copy.
func (m *migration) mirror() {
	m.expect(m.spawn(append(m.Env(), "TOPICFERRY_KAFKA_STATE_TOPIC="+m.StateTopic), fmt.Sprintf(
		"init --brokers %s --project %s --region us-east1 --direction both --include %s", m.Brokers[0], sandbox.Project, m.topic)),
		"1 subscription for 1 group")
	if config, err := os.ReadFile(m.config); !strings.Contains(string(config), "ordering: key") {
		m.t.Fatalf("init did not order by key (%v):\n%s", err, config)
	}
	m.route = decode[struct{ Routes []string }](m.t, m.run("validate --output json")).Routes[0]
	m.run("plan", m.topic)
	m.command("apply --yes", nil)
	m.run("doctor")
	tap, _ := harness.Tap(m.t, m.pubsub, m.requests.see)
	m.bridge = m.Start(m.config, tap, "TOPICFERRY_HTTP_LISTEN=127.0.0.1:0")
	m.awaitPhases("mirrored", "on-kafka")
	stdout, _ := m.command("verify --output json", nil)
	rig.Equal(m.t, "verify's result", decode[struct{ Result string }](m.t, stdout).Result, "same")
}

func (m *migration) cutOver(app *application) (repeats int) {
	stopped := false
	stdout, _ := m.command("cutover --wait --yes --output json --group "+app.group, func() {
		app.stop()
		stopped = true
	})
	if !stopped {
		m.t.Fatalf("cutover ended while the group was running:\n%s", stdout)
	}
	m.awaitPhases("moving-producers", "on-pubsub")
	return decode[struct{ Repeats int }](m.t, stdout).Repeats
}

// moveProducer waits, as the guide says, until the bridge has copied all that the old producer wrote.
func (m *migration) moveProducer() {
	m.stopProducer()
	m.run("wait --direction to-pubsub --route "+m.route, "has settled all")
	m.toPubSub.Send(behind)
	m.stopProducer = m.toPubSub.Flow()
}

func (m *migration) rollBack(app *application) (overlap int) {
	// What the subscriber has handled and the bridge has yet to write would come on top of the overlap.
	m.stopProducer()
	m.run("wait --direction to-kafka --route "+m.route, "has settled all")
	m.wantAllInKafka()
	m.stopProducer = m.toPubSub.Flow()

	stdout, earlier := m.command("rollback --yes --output json --group "+app.group, nil)
	m.awaitPhases("mirrored", "on-kafka")
	result := decode[struct {
		Overlap       int
		Subscriptions []struct{ Basis string }
	}](m.t, stdout)
	if len(result.Subscriptions) == 1 && result.Subscriptions[0].Basis == "progress" {
		return result.Overlap
	}
	// A run that finds the offsets set states no overlap. The one that set them has, before it was killed.
	plans := statedOverlap.FindAllStringSubmatch(earlier, -1)
	if len(plans) == 0 {
		m.t.Fatalf("no run has gone by the subscriber's progress and stated an overlap:\n%s%s", earlier, stdout)
	}
	overlap, err := strconv.Atoi(strings.ReplaceAll(plans[len(plans)-1][1], ",", ""))
	rig.Must(m.t, err)
	return overlap
}

var statedOverlap = regexp.MustCompile(`at most ([\d,]+) acked records? again`)

func (m *migration) hasCommitted(group string) error {
	groups, err := m.Commits(m.topic)
	if err == nil && len(groups[group]) == 0 {
		err = fmt.Errorf("%s has committed nothing", group)
	}
	return err
}

// wantAllInKafka counts by where the topic ends now, so a record that is still on its way fails the test.
func (m *migration) wantAllInKafka() {
	m.t.Helper()
	ends, err := m.Admin.ListEndOffsets(m.t.Context(), m.topic)
	rig.Must(m.t, cmp.Or(err, ends.Error()))
	var records int64
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	m.awaitAll(m.inKafka)
	rig.Equal(m.t, "records in Kafka when wait ended", records, m.written.Load())
}

func (m *migration) awaitAll(l *ledger.Ledger) {
	m.t.Helper()
	m.bridge.Eventually(func() error {
		if l.Outstanding() > 0 {
			return l.Report().AtLeastOnce()
		}
		return nil
	})
}

func (m *migration) awaitPhases(topic, group string) {
	m.t.Helper()
	m.bridge.Eventually(func() error {
		result := m.spawn(m.Env(), "status --output json --address "+m.bridge.Addr()).Wait()
		if result.Code != 0 { // A route is held for as long as its new subscription is not found.
			return fmt.Errorf("status gives %+v", result)
		}
		status := decode[struct {
			Migration struct {
				Topics []struct {
					Phase  string
					Groups []struct{ Phase string }
				}
			}
		}](m.t, result.Stdout)
		if got, want := fmt.Sprint(status.Migration.Topics), fmt.Sprintf("[{%s [{%s}]}]", topic, group); got != want {
			return fmt.Errorf("status gives the phases %s, want %s", got, want)
		}
		return nil
	})
}
