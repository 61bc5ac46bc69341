package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestBrokerCertificate(t *testing.T) {
	ca := certtest.NewCA(t, "ca")
	right, wrong := certtest.File(t, ca.CertPEM()), certtest.File(t, certtest.NewCA(t, "other").CertPEM())
	byAddress := rig.Cluster(t, kfake.TLS(ca.Issue("127.0.0.1").Server()))
	byName := rig.Cluster(t, kfake.TLS(ca.Issue("kafka.example").Server()))
	expired := rig.Cluster(t, kfake.TLS(ca.IssueUntil("127.0.0.1", time.Now().Add(-time.Hour)).Server()))

	requireConnects(t, connect(t, byAddress, "tls: {ca_file: %s}", right))
	requireConnects(t, connect(t, byAddress, "tls: {ca: %q}", ca.CertPEM()))
	requireConnects(t, connect(t, byName, "tls: {ca_file: %s, server_name: kafka.example}", right))
	requireConnects(t, connect(t, byName, "tls: {ca_file: %s, skip_hostname_check: true}", right))

	requireExplained(t, ask(t, connect(t, byAddress, "tls: {ca_file: %s}", wrong)), "a CA that is not trusted (CN=ca)", "ca_file")
	requireExplained(t, ask(t, connect(t, byName, "tls: {ca_file: %s, skip_hostname_check: true}", wrong)), "not trusted", "ca_file")
	requireExplained(t, ask(t, connect(t, byName, "tls: {ca_file: %s}", right)), "is for kafka.example, not for 127.0.0.1", "server_name")
	requireExplained(t, ask(t, connect(t, expired, "tls: {ca_file: %s}", right)), "expired on", "Renew")
	requireExplained(t, ask(t, connect(t, byAddress, "")), "speaks TLS", "kafka.tls.enabled")
}

func TestClientCertificate(t *testing.T) {
	ca := certtest.NewCA(t, "ca")
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			server := certtest.Mutual(ca.Issue("127.0.0.1"), ca)
			server.MaxVersion = version
			cluster := rig.Cluster(t, kfake.TLS(server))
			as := func(client *certtest.Pair) *Dialer {
				return connect(t, cluster, "tls: {ca: %q, cert: %q, key: %q}", ca.CertPEM(), client.CertPEM(), client.KeyPEM())
			}
			requireConnects(t, as(ca.Issue("ferry")))
			requireExplained(t, ask(t, connect(t, cluster, "tls: {ca: %q}", ca.CertPEM())), "requires a client certificate", "cert_file")
			requireExplained(t, ask(t, as(ca.IssueUntil("ferry", time.Now().Add(-time.Hour)))), "(CN=ferry) expired on", "Replace")
			requireExplained(t, ask(t, as(certtest.NewCA(t, "other").Issue("ferry"))), "issued by CN=other", "trust store")
		})
	}
}

func TestRotatedCertificates(t *testing.T) {
	var server atomic.Pointer[tls.Config]
	cluster := rig.Cluster(t, kfake.TLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return server.Load(), nil }}))
	oldCA, newCA := certtest.NewCA(t, "old"), certtest.NewCA(t, "new")
	oldClient, newClient := oldCA.Issue("ferry"), newCA.Issue("ferry")
	caFile, certFile, keyFile := certtest.File(t, oldCA.CertPEM()), certtest.File(t, oldClient.CertPEM()), certtest.File(t, oldClient.KeyPEM())
	core, logs := observer.New(zap.InfoLevel)
	dialer, err := NewDialer(configure(t, "brokers: [%s], tls: {ca_file: %s, cert_file: %s, key_file: %s}", cluster.ListenAddrs()[0], caFile, certFile, keyFile), zap.New(core))
	if err != nil {
		t.Fatal(err)
	}
	server.Store(certtest.Mutual(oldCA.Issue("127.0.0.1"), oldCA))
	requireConnects(t, dialer)

	certtest.Overwrite(t, caFile, newCA.CertPEM()[:200])
	requireConnects(t, dialer)
	requireConnects(t, dialer)
	certtest.Overwrite(t, caFile, newCA.CertPEM())
	certtest.Overwrite(t, certFile, newClient.CertPEM()) // does not match the key yet
	requireConnects(t, dialer)

	certtest.Overwrite(t, keyFile, newClient.KeyPEM())
	server.Store(certtest.Mutual(newCA.Issue("127.0.0.1"), newCA))
	requireConnects(t, dialer)
	if got := fmt.Sprint(logs.FilterLevelExact(zap.WarnLevel).Len(), logs.Len()); got != "2 3" {
		t.Errorf("want a warning for each bad state and one line for the good one, got %v", logs.All())
	}
}

// hangUpOn makes a listener close each connection whose first byte is one of those given.
// Apache Kafka does that to TLS on a plaintext port, where kfake would wait for a 369 MB request.
type hangUpOn struct {
	net.Listener
	first func(byte) bool
}

func (l hangUpOn) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &pickyConn{Conn: conn, first: l.first}, err
}

type pickyConn struct {
	net.Conn
	first func(byte) bool
}

func (c *pickyConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if n > 0 && c.first != nil {
		if c.first(buffer[0]) {
			return 0, errors.Join(net.ErrClosed, c.Close())
		}
		c.first = nil
	}
	return n, err
}

func startPickyKafka(t *testing.T, first func(byte) bool, options ...kfake.Opt) *kfake.Cluster {
	return rig.Cluster(t, append(options, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return hangUpOn{listener, first}, err
	}))...)
}

func opensTLS(first byte) bool { return first == 22 }

func TestTLSOnAPlaintextPort(t *testing.T) {
	cluster := startPickyKafka(t, opensTLS)
	requireExplained(t, ask(t, connect(t, cluster, "tls: {enabled: true}")), "does not speak TLS", "TLS port")
}

func TestOutagesAreNotMistakes(t *testing.T) {
	const login = "sasl: {mechanism: plain, username: u, password: hunter2}"
	stopped := rig.Cluster(t)
	proxyOfStopped := startPickyKafka(t, func(byte) bool { return true })
	var clients []*Dialer
	for _, settings := range []string{"", "tls: {enabled: true}", login} {
		clients = append(clients, connect(t, stopped, "%s", settings), connect(t, proxyOfStopped, "%s", settings))
	}
	stopped.Close()
	for _, dialer := range clients {
		requireOutage(t, ask(t, dialer))
	}

	// One hang-up at any step of a new connection is retried in silence.
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.Metadata} {
		open := startPickyKafka(t, opensTLS)
		locked := startPickyKafka(t, opensTLS, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "hunter2"))
		for cluster, settings := range map[*kfake.Cluster]string{open: "", locked: login} {
			cluster.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("restarting"), true })
			requireConnects(t, connect(t, cluster, "%s", settings))
		}
	}
}

func TestPlaintextBrokerThatIgnoresTLS(t *testing.T) {
	requireExplained(t, ask(t, connect(t, rig.Cluster(t), "tls: {enabled: true}")), "does not speak TLS", "remove kafka.tls")
}
