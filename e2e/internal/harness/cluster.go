package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

// QuickFailover holds the properties for a cluster whose brokers are killed. Such a broker loses its
// partitions, and may register again, only once its session has run out.
const QuickFailover = `
broker.session.timeout.ms=4000
zookeeper.session.timeout.ms=6000
`

// NewestKafka selects the default version in the environment of e2e/kafka.sh.
// The tools of that version work with every broker.
const NewestKafka = "KAFKA_VERSION="

// A Cluster is an Apache Kafka of the test's own, run by e2e/kafka.sh. It needs Java and Maven, and
// takes its version from the script's variables, as the shared cluster does. Its brokers' IDs count from 1.
type Cluster struct {
	// Addrs are the brokers' CLIENT listeners, which properties can secure.
	Addrs []string
	// Addr is the first of them. InternalAddr is that broker's other listener, which is always plaintext.
	Addr, InternalAddr string

	zooKeeper string
	env       []string
}

// NeedApacheKafka skips a test in a run on kfake, which needs only Go.
func NeedApacheKafka(t testing.TB) {
	t.Helper()
	if os.Getenv(BrokersVariable) == "" {
		t.Skip("needs Apache Kafka; make e2e runs it")
	}
}

// KafkaBefore tells whether the run is on a version of Apache Kafka before this one.
func KafkaBefore(major, minor int) bool {
	var version [2]int
	_, err := fmt.Sscanf(os.Getenv("KAFKA_VERSION"), "%d.%d", &version[0], &version[1])
	return err == nil && slices.Compare(version[:], []int{major, minor}) < 0
}

// OnZooKeeper tells whether the clusters that tests start run with ZooKeeper.
func OnZooKeeper() bool { return KafkaBefore(4, 0) }

// Authorizer is the property that makes a cluster enforce ACLs.
func Authorizer() string {
	if OnZooKeeper() {
		return "authorizer.class.name=kafka.security.authorizer.AclAuthorizer"
	}
	return "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
}

// StartCluster starts a cluster that ends with the test. The properties override the script's own,
// and formatArgs go to KRaft's storage formatter.
func StartCluster(t testing.TB, brokers int, properties string, formatArgs ...string) *Cluster {
	t.Helper()
	dir := t.TempDir()
	overrides := filepath.Join(dir, "overrides.properties")
	must(t, os.WriteFile(overrides, []byte(properties), 0o600), "write the brokers' properties")
	port := freePorts(t, portsPerBroker*brokers)
	c := &Cluster{Addr: loopback(port), zooKeeper: loopback(port + 1), InternalAddr: loopback(port + 2), env: []string{
		"KAFKA_BROKERS=" + strconv.Itoa(brokers),
		"KAFKA_DIR=" + dir,
		"KAFKA_PROPERTIES=" + overrides,
		"KAFKA_PORT=" + strconv.Itoa(port)}}
	for i := range brokers {
		c.Addrs = append(c.Addrs, loopback(port+portsPerBroker*i))
	}
	t.Cleanup(func() {
		if err := c.script("kill"); err != nil {
			t.Error(err)
		}
	})
	must(t, c.script(append([]string{"start"}, formatArgs...)...), "start Kafka")
	return c
}

// ConfigureUser writes a user's settings, such as SCRAM passwords, to ZooKeeper.
func (c *Cluster) ConfigureUser(user, settings string) error {
	return c.script("tool", "kafka.admin.ConfigCommand", "--zookeeper", c.zooKeeper,
		"--alter", "--entity-type", "users", "--entity-name", user, "--add-config", settings)
}

// Start brings a stopped or killed broker back with its data, and waits until it serves.
func (c *Cluster) Start(broker int32) error { return c.script("start", fmt.Sprint(broker)) }

// Stop shuts a broker down cleanly.
func (c *Cluster) Stop(broker int32) error { return c.script("stop", fmt.Sprint(broker)) }

// Kill ends a broker with SIGKILL.
func (c *Cluster) Kill(broker int32) error { return c.script("kill", fmt.Sprint(broker)) }

func (c *Cluster) script(args ...string) error {
	return runTool("", c.env, filepath.Join(root, "e2e", "kafka.sh"), args...)
}

const portsPerBroker = 3

// freePorts returns the first of so many free ports in a row. They lie below the ephemeral
// range, so that no outgoing connection takes one while a broker restarts.
func freePorts(t testing.TB, count int) int {
	t.Helper()
	free := func(port int) bool {
		listener, err := net.Listen("tcp", loopback(port))
		return err == nil && listener.Close() == nil
	}
	for range 100 {
		first, found := 20000+rand.IntN(12000-count), 0
		for found < count && free(first+found) {
			found++
		}
		if found == count {
			return first
		}
	}
	t.Fatal("found no free ports for Kafka")
	return 0
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
