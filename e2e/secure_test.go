package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	trustCA    = "tls: {ca_file: $DIR/ca.crt}"
	scramLogin = "sasl: {mechanism: scram-sha-512, username: ferry, password: pass-512}"
	oauthLogin = "sasl: {mechanism: oauthbearer, oauth: {token_url: $TOKEN_URL, client_id: ferry, client_secret: hunter2, scope: %s}}"
	javaStores = "security.protocol=SSL\nssl.truststore.location=$DIR/trust.jks\nssl.truststore.password=store-pass\n" +
		"ssl.keystore.location=$DIR/client.jks\nssl.keystore.password=store-pass\nssl.key.password=key-pass\n"
)

// One broker serves every part, since starting it takes longer than they do.
func TestSecuredKafka(t *testing.T) {
	t.Parallel()
	b := startSecureBroker(t)
	t.Run("connects", b.testConnects)
	t.Run("explains", b.testExplains)
	t.Run("bridge", b.testBridge)
	t.Run("restart", b.testRestartIsNoMistake)
}

// properties writes a client.properties and returns the key that names it.
func (b *secureBroker) properties(t *testing.T, content string) string {
	return "properties_file: " + certtest.File(t, b.expand(content))
}

// dial goes around the binary, which would take a process for each of these many cases.
func (b *secureBroker) dial(t *testing.T, address, keys string) *kafka.Dialer {
	t.Helper()
	cfg := rig.Config(t, fmt.Sprintf("kafka: {brokers: [%q], %s}", address, b.expand(keys)),
		"routes: [{name: r, direction: to-pubsub, kafka: {topic: orders}, pubsub: {topic: orders}}]")
	dialer, err := kafka.NewDialer(cfg.Kafka, zap.NewNop())
	rig.Must(t, err)
	return dialer
}

func askMetadata(ctx context.Context, dialer *kafka.Dialer, options ...kgo.Opt) error {
	client, err := dialer.Client(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	return err
}

func (b *secureBroker) testConnects(t *testing.T) {
	inline := func(name string) string {
		data, err := os.ReadFile(filepath.Join(b.dir, name))
		rig.Must(t, err)
		return strings.ReplaceAll(string(data), "\n", " \\\n") + "\n"
	}
	for name, test := range map[string]struct{ address, keys string }{
		"TLS":                  {b.tls, trustCA},
		"PKCS12 named JKS":     {b.tls, "tls: {ca_file: $DIR/pkcs12-named.jks, ca_password: store-pass}"},
		"JKS with no password": {b.tls, "tls: {ca_file: $DIR/trust.jks}"},
		"PEM pair":             {b.mtls, "tls: {ca_file: $DIR/ca.crt, cert_file: $DIR/client.crt, key_file: $DIR/client.key}"},
		"encrypted PEM":        {b.mtls12, "tls: {ca_file: $DIR/ca.crt, cert_file: $DIR/client.crt, key_file: $DIR/encrypted.key, key_password: key-pass}"},
		"openssl's PKCS12":     {b.mtls, "tls: {ca_file: $DIR/ca.crt, keystore_file: $DIR/openssl.p12, keystore_password: store-pass}"},
		"keytool's PKCS12":     {b.mtls, "tls: {ca_file: $DIR/keytool.p12, ca_password: store-pass, keystore_file: $DIR/keytool.p12, keystore_password: store-pass}"},
		"JKS in properties":    {b.mtls, b.properties(t, javaStores)},
		"PEM in properties": {b.mtls, b.properties(t, "security.protocol=SSL\nssl.key.password=key-pass\nssl.truststore.certificates="+inline("ca.crt")+
			"ssl.keystore.certificate.chain="+inline("client.crt")+"ssl.keystore.key="+inline("encrypted.key"))},
		"PLAIN":             {b.sasl, trustCA + ", sasl: {mechanism: plain, username: ferry, password: plain-pass}"},
		"SCRAM-256":         {b.sasl, trustCA + ", sasl: {mechanism: scram-sha-256, username: ferry, password: pass-256}"},
		"SCRAM-512":         {b.sasl, trustCA + ", " + scramLogin},
		"SCRAM without TLS": {b.saslOnly, scramLogin},
		"OAUTHBEARER":       {b.sasl, trustCA + ", " + fmt.Sprintf(oauthLogin, "kafka")},
	} {
		t.Run(name, func(t *testing.T) {
			if err := askMetadata(t.Context(), b.dial(t, test.address, test.keys)); err != nil {
				t.Error(err)
			}
		})
	}
}

func (b *secureBroker) testExplains(t *testing.T) {
	const (
		expired  = "tls: {ca_file: $DIR/ca.crt, keystore_file: $DIR/expired.pem}"
		stranger = "tls: {ca_file: $DIR/ca.crt, keystore_file: $DIR/stranger.pem}"
	)
	for name, test := range map[string]struct{ address, keys, cause string }{
		"wrong CA":                 {b.tls, "tls: {ca_file: $DIR/other.crt}", "a CA that is not trusted"},
		"wrong host name":          {b.tls, "tls: {ca_file: $DIR/ca.crt, server_name: kafka.example}", "is for 127.0.0.1, not for kafka.example"},
		"TLS on a plaintext port":  {b.plain, trustCA, "does not speak TLS"},
		"TLS on a SASL port":       {b.saslOnly, trustCA + ", " + scramLogin, "does not speak TLS"},
		"plaintext on a TLS port":  {b.tls, "", "speaks TLS"},
		"no certificate":           {b.mtls, trustCA, "requires a client certificate"},
		"no certificate, TLS 1.2":  {b.mtls12, trustCA, "requires a client certificate"},
		"expired":                  {b.mtls, expired, "(CN=late) expired on"},
		"expired, TLS 1.2":         {b.mtls12, expired, "(CN=late) expired on"},
		"untrusted":                {b.mtls, stranger, "refused the client certificate"},
		"untrusted, TLS 1.2":       {b.mtls12, stranger, "refused the client certificate"},
		"no SASL":                  {b.saslOnly, "", "requires a SASL login (it offers SCRAM-SHA-512)"},
		"no SASL over TLS":         {b.sasl, trustCA, "requires a SASL login"},
		"SASL where there is none": {b.plain, scramLogin, "takes no SASL login"},
		"other mechanism":          {b.saslOnly, "sasl: {mechanism: plain, username: ferry, password: hunter2}", "lacks the configured SASL mechanism on this port (it offers SCRAM-SHA-512)"},
		"wrong PLAIN password":     {b.sasl, trustCA + ", sasl: {mechanism: plain, username: ferry, password: hunter2}", "refused the user name or password"},
		"wrong SCRAM password":     {b.saslOnly, "sasl: {mechanism: scram-sha-512, username: ferry, password: hunter2}", "refused the user name or password"},
		"token of the wrong scope": {b.sasl, trustCA + ", " + fmt.Sprintf(oauthLogin, "other"), "refused the access token"},
	} {
		t.Run(name, func(t *testing.T) {
			if (test.address == b.mtls || test.address == b.mtls12) && harness.KafkaBefore(3, 0) {
				t.Skip("this Kafka sends no readable TLS alert when it refuses a client")
			}
			err := askMetadata(t.Context(), b.dial(t, test.address, test.keys))
			known := env.Explain(err)
			t.Log(known)
			if known == nil || !strings.Contains(known.Cause, test.cause) || strings.Contains(fmt.Sprint(err), "hunter2") {
				t.Errorf("got %v\nwant the cause %q", err, test.cause)
			}
		})
	}
}

func (b *secureBroker) testBridge(t *testing.T) {
	r := harness.NewOn(t, []string{b.plain})
	r.CreateStateTopic()
	out, in := r.ToPubSub(2), r.ToKafka(2)
	start := func(address, keys string) *harness.Process {
		return r.Start(r.Config("{kafka: {brokers: [%q], %s}, routes: [%s, %s]}", address, b.expand(keys), out.Route, in.Route))
	}
	cross := func() {
		for _, crossing := range []*harness.Crossing{out, in} {
			crossing.Send(200)
			crossing.RequireExactlyOnce()
		}
	}
	finish := func(bridge *harness.Process) {
		cross()
		bridge.Stop()
		for _, secret := range []string{"hunter2", "pass-512", "store-pass", "key-pass"} {
			if strings.Contains(bridge.Log(), secret) {
				t.Errorf("the log holds %s", secret)
			}
		}
	}

	finish(start(b.mtls, b.properties(t, javaStores)))

	bridge := start(b.sasl, trustCA+", "+fmt.Sprintf(oauthLogin, "kafka"))
	cross()
	time.Sleep(tokenLifetime) // every connection must now log in again, with a new token
	finish(bridge)

	password := certtest.File(t, "hunter2\n")
	bridge = start(b.sasl, trustCA+", sasl: {mechanism: scram-sha-512, username: ferry, password_file: "+password+"}")
	bridge.AwaitLog("Kafka refused the user name or password.", "Correct them")
	bridge.AwaitState(out.Name, "held")
	certtest.Overwrite(t, password, "pass-512\r\n")
	finish(bridge)
}

func (b *secureBroker) testRestartIsNoMistake(t *testing.T) {
	clusters := []*kafka.Dialer{
		b.dial(t, b.plain, ""), b.dial(t, b.tls, trustCA), b.dial(t, b.mtls, b.properties(t, javaStores)), b.dial(t, b.sasl, trustCA+", "+scramLogin),
	}
	ctx, cancel := context.WithCancel(t.Context())
	failures := make(chan int)
	for _, dialer := range clusters {
		go func() {
			count := 0
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				if err := askMetadata(ctx, dialer, kgo.RequestRetries(0)); err != nil && ctx.Err() == nil {
					count++
					if known := env.Explain(err); known != nil {
						t.Errorf("%v was taken for a mistake: %s", err, known.Cause)
					}
				}
			}
			failures <- count
		}()
	}
	if err := errors.Join(b.Stop(1), b.Start(1), b.Kill(1)); err != nil {
		t.Error(err)
	}
	cancel()
	for range clusters {
		if <-failures == 0 {
			t.Error("a client never noticed the restart")
		}
	}
}
