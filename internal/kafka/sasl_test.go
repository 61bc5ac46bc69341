package kafka

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/auth/token/tokentest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestPasswords(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			cluster := rig.Cluster(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "ferry", " right "))
			file := certtest.File(t, "hunter2\n")
			dialer := connect(t, cluster, "sasl: {mechanism: %s, username: ferry, password_file: %s}", mechanism, file)
			requireExplained(t, ask(t, dialer), "refused the login", "password")
			for _, content := range []string{" right \r\n", "", " right "} {
				certtest.Overwrite(t, file, content)
				requireConnects(t, dialer)
			}
			requireExplained(t, ask(t, connect(t, cluster, "")), "requires a SASL login (it offers PLAIN, SCRAM-SHA-256, SCRAM-SHA-512)", "kafka.sasl")
		})
	}
}

func TestRotatedPropertiesFile(t *testing.T) {
	ca := certtest.NewCA(t, "ca")
	cluster := rig.Cluster(t, kfake.TLS(ca.Issue("127.0.0.1").Server()), kfake.EnableSASL(), kfake.Superuser("PLAIN", "ferry", "right"))
	brokers := "bootstrap.servers=" + cluster.ListenAddrs()[0] + "\n"
	properties := func(password string) string {
		return brokers + "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n" +
			`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="ferry" password="` + password + "\";\n" +
			"ssl.truststore.type=PEM\nssl.truststore.certificates=" + strings.ReplaceAll(ca.CertPEM(), "\n", " \\\n")
	}
	file, secret := certtest.File(t, properties("hunter2")), certtest.File(t, "pw=hunter2")
	dialer, err := NewDialer(configure(t, "properties_file: %s", file), zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	requireExplained(t, ask(t, dialer), "refused the login", "properties file")
	whole := properties("${file:" + secret + ":pw}")
	certtest.Overwrite(t, file, whole)
	requireExplained(t, ask(t, dialer), "refused the login", "properties file")
	certtest.Overwrite(t, secret, "pw=right")
	requireConnects(t, dialer)
	for length := range len(whole) / 20 {
		certtest.Overwrite(t, file, whole[:length*20])
		requireConnects(t, dialer)
	}
}

func TestOAuth(t *testing.T) {
	issuer, cluster := tokentest.NewIssuer(t), rig.Cluster(t)
	broker, secret := guard(cluster, "OAUTHBEARER"), certtest.File(t, "hunter2\n")
	dialer := connect(t, cluster, `sasl: {mechanism: oauthbearer, oauth: {token_url: %q, client_id: ferry, client_secret_file: %s,
		scope: read write, audience: kafka, extensions: [{name: logicalCluster, value: lkc-1}]}}`, issuer.URL, secret)

	var clients sync.WaitGroup
	for range 200 {
		clients.Go(func() {
			if err := ask(t, dialer); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	requests := issuer.Requests()
	id, password, _ := requests[0].BasicAuth()
	if got := fmt.Sprint(len(requests), " ", id, " ", password, " ", requests[0].Form.Encode()); got != "1 ferry hunter2 audience=kafka&grant_type=client_credentials&scope=read+write" {
		t.Errorf("the issuer saw %s", got)
	}
	if got := broker.last(); got != "n,,\x01auth=Bearer token-1\x01logicalCluster=lkc-1\x01\x01" {
		t.Errorf("the broker saw %q", got)
	}

	broker.refuse(`{"status":"invalid_token"}`)
	requireExplained(t, ask(t, dialer), "refused the access token", "audience")
	issuer.Answer(http.StatusUnauthorized, 0)
	certtest.Overwrite(t, secret, "hunter2-rotated")
	requireExplained(t, ask(t, dialer), `refused client "ferry"`, "client secret")
	issuer.Answer(http.StatusServiceUnavailable, 0)
	certtest.Overwrite(t, secret, "hunter2-again")
	requireOutage(t, ask(t, dialer))

	requireExplained(t, ask(t, connect(t, cluster, "sasl: {mechanism: plain, username: u, password: hunter2}")), "(it offers OAUTHBEARER)", "mechanism")
}

func TestTokenFile(t *testing.T) {
	cluster, file := rig.Cluster(t), certtest.File(t, "first")
	broker := guard(cluster, "OAUTHBEARER")
	dialer := connect(t, cluster, "sasl: {mechanism: oauthbearer, oauth: {token_file: %s}}", file)
	certtest.Overwrite(t, file, "second\n")
	requireConnects(t, dialer)
	if got := broker.last(); got != "n,,\x01auth=Bearer second\x01\x01" {
		t.Errorf("the broker saw %q", got)
	}
}

func TestGoogleManagedKafka(t *testing.T) {
	tokentest.Isolate(t)
	ca := certtest.NewCA(t, "ca")
	cluster := rig.Cluster(t, kfake.TLS(ca.Issue("127.0.0.1").Server()))
	broker := guard(cluster, "OAUTHBEARER")
	key := certtest.File(t, tokentest.NewIssuer(t).GoogleKey(t, "ferry@p.iam.gserviceaccount.com"))
	requireConnects(t, connect(t, cluster, "tls: {ca: %q}, sasl: {mechanism: google, google: {credentials_file: %s}}", ca.CertPEM(), key))
	if got := broker.last(); !strings.HasSuffix(got, "."+base64.RawURLEncoding.EncodeToString([]byte("token-1"))+"\x01\x01") {
		t.Errorf("the broker saw %q", got)
	}
	// TLS is on without being asked for.
	requireExplained(t, ask(t, connect(t, cluster, "sasl: {mechanism: google, google: {credentials_file: %s}}", key)), "not trusted", "ca_file")

	t.Setenv(auth.EmulatorVariable, cluster.ListenAddrs()[0])
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", key)
	_, err := NewDialer(configure(t, "brokers: [%s], sasl: {mechanism: google}", cluster.ListenAddrs()[0]), nil)
	requireExplained(t, err, "none are looked for", "credentials_file")
}

func TestMSKIAM(t *testing.T) {
	tokentest.Isolate(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDFERRY")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	ca := certtest.NewCA(t, "ca")
	cluster := rig.Cluster(t, kfake.TLS(ca.Issue("127.0.0.1").Server()))
	broker := guard(cluster, "AWS_MSK_IAM")
	dialer := connect(t, cluster, "tls: {ca: %q}, sasl: {mechanism: AWS_MSK_IAM}", ca.CertPEM())
	requireExplained(t, ask(t, dialer), "region", "AWS_REGION")

	t.Setenv("AWS_REGION", "eu-west-1")
	requireConnects(t, dialer)
	if got := broker.last(); !strings.Contains(got, `"x-amz-credential":"AKIDFERRY/`) || !strings.Contains(got, "/eu-west-1/kafka-cluster/") {
		t.Errorf("the broker saw %s", got)
	}
	broker.refuse("[0b1c]: Access denied")
	requireExplained(t, ask(t, dialer), "denied access", "kafka-cluster:Connect")
	broker.refuse("[0b1c]: Too many connects")
	requireOutage(t, ask(t, dialer))
}

func TestEmulatorKeepsMSKFromTheInstanceRole(t *testing.T) {
	tokentest.Isolate(t)
	t.Setenv(auth.EmulatorVariable, "127.0.0.1:1")
	for _, settings := range []string{"{}", "{role_arn: 'arn:aws:iam::123456789012:role/ferry'}"} {
		cfg := configure(t, "brokers: ['127.0.0.1:1'], sasl: {mechanism: aws-msk-iam, aws: %s}", settings)
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		_, err := NewDialer(cfg, nil)
		requireExplained(t, err, "not looked for", "AWS_ACCESS_KEY_ID")

		t.Setenv("AWS_ACCESS_KEY_ID", "AKIDFERRY")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
		if _, err := NewDialer(cfg, nil); err != nil {
			t.Errorf("keys that are given are refused: %v", err)
		}
	}
}

func TestClientLogIsQuietUnlessDebugging(t *testing.T) {
	cluster := rig.Cluster(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ferry", "right"))
	for _, level := range []zap.AtomicLevel{zap.NewAtomicLevelAt(zap.InfoLevel), zap.NewAtomicLevelAt(zap.DebugLevel)} {
		core, logs := observer.New(level)
		dialer, err := NewDialer(configure(t, "brokers: [%s], sasl: {mechanism: plain, username: ferry, password: hunter2}", cluster.ListenAddrs()[0]), zap.New(core))
		if err != nil {
			t.Fatal(err)
		}
		requireExplained(t, ask(t, dialer), "refused the login", "password")
		if text := fmt.Sprintf("%+v %+v", logs.All(), dialer); (logs.Len() > 0) != level.Enabled(zap.DebugLevel) || strings.Contains(text, "hunter2") {
			t.Errorf("at level %s: %s", level, text)
		}
	}
}

func TestEventHubsGetsSmallRequests(t *testing.T) {
	for broker, small := range map[string]bool{"ns.servicebus.windows.net:9093": true, "broker-1:9092": false} {
		dialer, err := NewDialer(configure(t, "brokers: [%s]", broker), nil) // does not connect
		if err != nil {
			t.Fatal(err)
		}
		if got := dialer.RequestBytes(4 << 20); (got < 1_046_528) != small {
			t.Errorf("%s gets requests of %d bytes", broker, got)
		}
	}
}
