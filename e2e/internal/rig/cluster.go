package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// The versions of Apache Kafka that the suites run. Those before 4 run with ZooKeeper.
const (
	Kafka4 = "4.4.0"
	Kafka3 = "3.7.2"
	Kafka2 = "2.6.3"
)

// ClusterOptions describe a cluster for StartCluster.
type ClusterOptions struct {
	Version string
	Brokers int
	// Properties override the script's own, and FormatArgs go to KRaft's storage formatter.
	Properties string
	FormatArgs []string
}

// A Cluster is an Apache Kafka of the test's own, run by e2e/kafka.sh. It needs Java and Maven.
// Its brokers' IDs count from 1.
type Cluster struct {
	// Addrs are the brokers' CLIENT listeners, which properties can secure.
	Addrs []string
	// Addr is the first of them. InternalAddr is that broker's other listener, which is always plaintext.
	Addr, InternalAddr string

	env []string
}

// StartCluster starts a cluster that ends with the test.
func StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	dir := t.TempDir()
	overrides := filepath.Join(dir, "overrides.properties")
	must(t, os.WriteFile(overrides, []byte(options.Properties), 0o600), "write the brokers' properties")
	port := freePorts(t, portsPerBroker*options.Brokers)
	c := &Cluster{Addr: loopback(port), InternalAddr: loopback(port + 2), env: append(os.Environ(),
		"KAFKA_VERSION="+options.Version,
		"KAFKA_PROTOCOL=",
		"KAFKA_BROKERS="+strconv.Itoa(options.Brokers),
		"KAFKA_DIR="+dir,
		"KAFKA_PROPERTIES="+overrides,
		"KAFKA_PORT="+strconv.Itoa(port))}
	for i := range options.Brokers {
		c.Addrs = append(c.Addrs, loopback(port+portsPerBroker*i))
	}
	t.Cleanup(func() {
		if err := c.script("kill"); err != nil {
			t.Error(err)
		}
	})
	must(t, c.script(append([]string{"start"}, options.FormatArgs...)...), "start Kafka")
	return c
}

// StartBroker starts a single broker of the newest version.
func StartBroker(t testing.TB, properties string, formatArgs ...string) *Cluster {
	t.Helper()
	return StartCluster(t, ClusterOptions{Version: Kafka4, Brokers: 1, Properties: properties, FormatArgs: formatArgs})
}

// Start brings a stopped or killed broker back with its data, and waits until it serves.
func (c *Cluster) Start(broker int32) error { return c.script("start", fmt.Sprint(broker)) }

// Stop shuts a broker down cleanly.
func (c *Cluster) Stop(broker int32) error { return c.script("stop", fmt.Sprint(broker)) }

// Kill ends a broker with SIGKILL.
func (c *Cluster) Kill(broker int32) error { return c.script("kill", fmt.Sprint(broker)) }

func (c *Cluster) script(args ...string) error {
	cmd := exec.Command(filepath.Join(root, "e2e", "kafka.sh"), args...)
	cmd.Env = c.env
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("kafka.sh %s: %w\n%s", args[0], err, output)
	}
	return nil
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
