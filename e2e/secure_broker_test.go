package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topicferry/topicferry/e2e/internal/harness"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

// A secureBroker is Apache Kafka with a listener for each kind of security, and the files that its clients need.
type secureBroker struct {
	*harness.Cluster
	// The listeners. sasl has TLS too, and saslOnly has none.
	plain, tls, mtls, mtls12, sasl, saslOnly string
	dir, tokenURL                            string
}

// Made as Kafka's manual says: the keys and stores by keytool, the PEM forms by openssl.
const makeStores = `
keytool() { command keytool -J-XX:TieredStopAtLevel=1 -noprompt "$@"; }
trust() { keytool -importcert -alias ca -file ca.crt -keystore "$1" -storetype "$2" -storepass store-pass; }

keytool -genkeypair -alias client -keyalg RSA -dname CN=ferry -keystore client.jks -storetype JKS -storepass store-pass -keypass key-pass
keytool -certreq -alias client -keystore client.jks -storepass store-pass -keypass key-pass -file client.csr
openssl x509 -req -in client.csr -CA ca.crt -CAkey ca.key -set_serial 7 -days 1 -out client.crt
trust client.jks JKS
keytool -importcert -alias client -file client.crt -keystore client.jks -storepass store-pass -keypass key-pass
keytool -importkeystore -srckeystore client.jks -srcstorepass store-pass -srcalias client -srckeypass key-pass \
  -destkeystore keytool.p12 -deststoretype PKCS12 -deststorepass store-pass -destkeypass store-pass
trust keytool.p12 PKCS12
trust trust.jks JKS
trust pkcs12-named.jks PKCS12

openssl pkcs12 -in keytool.p12 -passin pass:store-pass -nocerts -passout pass:key-pass -out encrypted.key
openssl pkey -in encrypted.key -passin pass:key-pass -out client.key
openssl pkcs12 -export -in client.crt -inkey client.key -certfile ca.crt -passout pass:store-pass -out openssl.p12
openssl pkcs12 -export -in broker.pem -passout pass:store-pass -out broker.p12
`

func startSecureBroker(t *testing.T) *secureBroker {
	t.Helper()
	harness.NeedApacheKafka(t)
	b := &secureBroker{dir: t.TempDir(), tokenURL: startUnsecuredIssuer(t)}
	ca, otherCA := certtest.NewCA(t, "ca"), certtest.NewCA(t, "other")
	broker, stranger, expired := ca.Issue("127.0.0.1"), otherCA.Issue("stranger"), ca.IssueUntil("late", time.Now().Add(-time.Hour))
	for name, content := range map[string]string{
		"ca.crt": ca.CertPEM(), "ca.key": ca.KeyPEM(), "other.crt": otherCA.CertPEM(),
		"broker.pem":   broker.KeyPEM() + broker.CertPEM(),
		"stranger.pem": stranger.KeyPEM() + stranger.CertPEM(),
		"expired.pem":  expired.KeyPEM() + expired.CertPEM(),
	} {
		certtest.Overwrite(t, filepath.Join(b.dir, name), content)
	}
	stores := exec.Command("bash", "-euc", makeStores)
	stores.Dir = b.dir
	if output, err := stores.CombinedOutput(); err != nil {
		t.Fatalf("make the stores: %v\n%s", err, output)
	}

	var controller string
	reserveAddresses(t, &controller, &b.plain, &b.tls, &b.mtls, &b.mtls12, &b.sasl, &b.saslOnly)
	listeners := "listeners=$LISTENERS\nadvertised.listeners=$LISTENERS"
	if !harness.OnZooKeeper() {
		listeners = strings.ReplaceAll(listeners, "=", "=CONTROLLER://"+controller+",") + "\ncontroller.quorum.voters=1@" + controller
	}
	b.Cluster = harness.StartCluster(t, 1, b.expand(listeners+`
listener.security.protocol.map=CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,TLS:SSL,MTLS:SSL,MTLS12:SSL,SASL:SASL_SSL,SASLONLY:SASL_PLAINTEXT
ssl.keystore.type=PKCS12
ssl.keystore.location=$DIR/broker.p12
ssl.keystore.password=store-pass
ssl.truststore.location=$DIR/trust.jks
ssl.truststore.password=store-pass
listener.name.mtls.ssl.client.auth=required
listener.name.mtls12.ssl.client.auth=required
listener.name.mtls12.ssl.enabled.protocols=TLSv1.2
connections.max.reauth.ms=5000
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config=$JAVA.plain.PlainLoginModule required user_ferry="plain-pass";
listener.name.sasl.scram-sha-256.sasl.jaas.config=$JAVA.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=$JAVA.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config=$JAVA.oauthbearer.OAuthBearerLoginModule required \
  unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
listener.name.saslonly.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.saslonly.scram-sha-512.sasl.jaas.config=$JAVA.scram.ScramLoginModule required;
`), "--add-scram", "SCRAM-SHA-256=[name=ferry,password=pass-256]", "--add-scram", "SCRAM-SHA-512=[name=ferry,password=pass-512]")
	if harness.OnZooKeeper() {
		rig.Must(t, b.ConfigureUser("ferry", "SCRAM-SHA-256=[password=pass-256],SCRAM-SHA-512=[password=pass-512]"))
		// The broker learns of the passwords a moment later.
		harness.Eventually(t, func() error { return askMetadata(t.Context(), b.dial(t, b.saslOnly, scramLogin)) })
	}
	return b
}

// expand fills in $DIR and the like.
func (b *secureBroker) expand(text string) string {
	return strings.NewReplacer(
		"$DIR", b.dir, "$TOKEN_URL", b.tokenURL, "$JAVA", "org.apache.kafka.common.security",
		"$LISTENERS", fmt.Sprintf("INTERNAL://%s,TLS://%s,MTLS://%s,MTLS12://%s,SASL://%s,SASLONLY://%s", b.plain, b.tls, b.mtls, b.mtls12, b.sasl, b.saslOnly),
	).Replace(text)
}

// reserveAddresses picks free ports between the harness's range and the ephemeral one, where nothing else takes them.
func reserveAddresses(t *testing.T, addresses ...*string) {
	t.Helper()
	for port := 32010 + os.Getpid()%70*10; len(addresses) > 0; port++ {
		if port > 65535 {
			t.Fatal("found no free ports")
		}
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			*addresses[0], addresses = listener.Addr().String(), addresses[1:]
			listener.Close()
		}
	}
}

const tokenLifetime = 8 * time.Second

// startUnsecuredIssuer issues the unsigned tokens that Kafka accepts out of the box, with the scope asked for.
func startUnsecuredIssuer(t *testing.T) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const lifetime = int64(tokenLifetime / time.Second)
		encode, now := base64.RawURLEncoding.EncodeToString, time.Now().Unix()
		claims := fmt.Appendf(nil, `{"sub":"ferry","scope":%q,"iat":%d,"exp":%d}`, r.FormValue("scope"), now-1, now+lifetime)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":%d}`, encode([]byte(`{"alg":"none"}`)), encode(claims), lifetime-1)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
