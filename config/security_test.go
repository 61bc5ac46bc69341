package config

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func parseKafkaKeys(keys string) (*Config, error) {
	return Parse("ferry.yaml", []byte("kafka: {"+keys+"}\npubsub: {project: p}\n"+
		"routes: [{name: r, direction: to-pubsub, ordering: none, kafka: {topic: orders}, pubsub: {topic: orders}}]"))
}

func parseClientProperties(t *testing.T, content string) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.properties", []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return parseKafkaKeys("properties_file: c.properties")
}

func requireOneSecurityError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v\nwant one error with %q and no secret", err, want)
	}
}

func TestConnectExamplesAreValid(t *testing.T) {
	paths, _ := filepath.Glob("../examples/connecting/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range paths {
		if cfg, err := Load(path); err != nil {
			t.Error(err)
		} else if len(cfg.Warnings()) > 0 || len(cfg.Kafka.Brokers) == 0 {
			t.Errorf("%s: brokers %v, warnings %v", path, cfg.Kafka.Brokers, cfg.Warnings())
		}
	}
}

func TestRelativeFilesLieBesideTheConfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ferry.yaml")
	content := "kafka: {brokers: [a:1], tls: {ca_file: ca.pem, cert_file: /cert.pem}}\npubsub: {project: p, credentials_file: key.json}"
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TOPICFERRY_KAFKA_TLS_KEY_FILE", "key.pem")
	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(path)
	if want := (TLS{CAFile: dir + "/ca.pem", CertFile: "/cert.pem", KeyFile: "key.pem"}); cfg.Kafka.TLS != want || cfg.PubSub.CredentialsFile != dir+"/key.json" {
		t.Errorf("got %+v and %s", cfg.Kafka.TLS, cfg.PubSub.CredentialsFile)
	}
}

func TestSecurityKeysAreChecked(t *testing.T) {
	const oauth = "sasl: {mechanism: oauthbearer, oauth: {client_id: a, client_secret: hunter2, "
	for keys, want := range map[string]string{
		"tls: {enabled: false, ca_file: a}":                                         "kafka.tls.enabled: is false",
		"tls: {cert_file: a}":                                                       "kafka.tls.key_file: is missing",
		"tls: {cert_file: a, key: hunter2}":                                         "kafka.tls.key: is not PEM",
		"tls: {cert_file: a, key_file: -----BEGIN hunter2}":                         "kafka.tls.key_file: holds PEM text",
		"tls: {cert_file: a, key_file: b, keystore_file: c}":                        "kafka.tls.keystore_file: cannot be combined",
		"sasl: {username: a, password: hunter2}":                                    "kafka.sasl.mechanism: is missing",
		"sasl: {mechanism: GSSAPI}":                                                 "Kerberos (GSSAPI) is not supported",
		"sasl: {mechanism: plain, username: a}":                                     "kafka.sasl.password: is missing",
		"sasl: {mechanism: google, password: hunter2}":                              "kafka.sasl.password: does not go with",
		"sasl: {mechanism: aws-msk-iam, aws: {role_arn: ferry}}":                    "kafka.sasl.aws.role_arn: is not",
		"properties_file: absent":                                                   "kafka.properties_file: absent: cannot be read",
		oauth + "token_url: 'https://a:hunter2@sso'}}":                              "kafka.sasl.oauth.token_url: is not",
		oauth + "token_file: a}}":                                                   "kafka.sasl.oauth.token_file: cannot be combined",
		oauth + "token_url: 'https://sso', client_secret_file: a}}":                 "client_secret: is set together with",
		oauth + "token_url: 'https://sso', extensions: [{name: a-b, value: c}]}}":   "kafka.sasl.oauth.extensions[0]: is not",
		`sasl: {mechanism: google, google: {credentials_file: '{"a": "hunter2"}'}}`: "kafka.sasl.google.credentials_file: holds JSON",
	} {
		_, err := parseKafkaKeys("brokers: [a:1], " + keys)
		requireOneSecurityError(t, err, want)
	}
}

func TestSecretsDoNotPrint(t *testing.T) {
	cfg, err := parseKafkaKeys("brokers: [a:1], sasl: {mechanism: plain, username: a, password: hunter2}")
	if err != nil {
		t.Fatal(err)
	}
	marshalled, err := json.Marshal(cfg)
	password := cfg.Kafka.SASL.Password
	text := fmt.Sprintf("%v %+v %#v %s %q %s", cfg, cfg, cfg, password, password, marshalled)
	if err != nil || strings.Contains(text, "hunter2") || password != "hunter2" {
		t.Errorf("%v: %s", err, text)
	}
	if warnings := fmt.Sprint(cfg.Warnings()); !strings.Contains(warnings, "unencrypted") {
		t.Errorf("no warning of PLAIN without TLS: %s", warnings)
	}
}

const (
	saslOverTLS = "bootstrap.servers=a:1\nsecurity.protocol=SASL_SSL\n"
	plainJAAS   = "sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "
	oauthJAAS   = "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
)

func TestPropertiesBecomeSettings(t *testing.T) {
	on := TLS{Enabled: true}
	oauth := SASL{Mechanism: MechanismOAuth, OAuth: OAuth{
		OAuthClient: OAuthClient{TokenURL: "https://sso/token", ClientID: "id", ClientSecret: "s", Scope: "kafka"},
		Extensions:  []Extension{{"logicalCluster", "lkc-1"}},
	}}
	for name, test := range map[string]struct {
		content string
		tls     TLS
		sasl    SASL
	}{
		"plaintext ignores leftovers": {content: "bootstrap.servers=a:1\nsecurity.protocol=PLAINTEXT\nssl.keystore.type=PKCS11"},
		"Java stores": {
			content: "bootstrap.servers=SSL://a:1\nsecurity.protocol=ssl\nssl.truststore.location=t.jks\nssl.truststore.password=t\n" +
				"ssl.keystore.location=k.p12\nssl.keystore.type=PKCS12\nssl.keystore.password=k\nssl.key.password=p\n" +
				"ssl.endpoint.identification.algorithm=\nssl.enabled.protocols=TLSv1.2\nschema.registry.url=${vault:x}",
			tls: TLS{Enabled: true, CAFile: "t.jks", CAPassword: "t", Keystore: Keystore{KeystoreFile: "k.p12", KeystorePassword: "k", KeyPassword: "p"}, SkipHostnameCheck: true},
		},
		"librdkafka": {
			content: "metadata.broker.list=a:1\nsecurity.protocol=sasl_ssl\nsasl.mechanisms=SCRAM-SHA-256\nsasl.username=u\nsasl.password=pä\\ss\n" +
				"ssl.ca.location=probe\nssl.certificate.location=c.pem\nssl.key.location=k.pem\nssl.key.password=a\\b",
			tls:  TLS{Enabled: true, CertFile: "c.pem", KeyFile: "k.pem", Keystore: Keystore{KeyPassword: `a\b`}},
			sasl: SASL{Mechanism: MechanismSCRAM256, Username: "u", Password: `pä\ss`},
		},
		"Event Hubs": {
			saslOverTLS + "sasl.mechanism=PLAIN\n" + plainJAAS + `username="$ConnectionString" password="Endpoint=sb://a/;Key=b\\\\c=";`,
			on, SASL{Mechanism: MechanismPlain, Username: "$ConnectionString", Password: `Endpoint=sb://a/;Key=b\c=`},
		},
		"Java OAuth": {
			saslOverTLS + "sasl.oauthbearer.token.endpoint.url=https://sso/token\n" +
				"sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler\n" +
				oauthJAAS + "clientId='id' clientSecret='s' scope='kafka' extension_logicalCluster='lkc-1';", on, oauth,
		},
		"Strimzi OAuth": {
			saslOverTLS + "sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n" + oauthJAAS +
				`oauth.token.endpoint.uri="https://sso/token" oauth.client.id="id" oauth.client.secret="s" oauth.scope="kafka" ` +
				`oauth.sasl.extension.logicalCluster="lkc-1";`, on, oauth,
		},
		"librdkafka OAuth": {
			saslOverTLS + "sasl.mechanisms=OAUTHBEARER\nsasl.oauthbearer.method=oidc\nsasl.oauthbearer.token.endpoint.url=https://sso/token\n" +
				"sasl.oauthbearer.client.id=id\nsasl.oauthbearer.client.secret=s\nsasl.oauthbearer.scope=kafka\n" +
				"sasl.oauthbearer.extensions=logicalCluster=lkc-1", on, oauth,
		},
		"token file": {
			saslOverTLS + "sasl.oauthbearer.token.endpoint.url=file:///run/token\n" + oauthJAAS + ";",
			on, SASL{Mechanism: MechanismOAuth, OAuth: OAuth{TokenFile: "/run/token"}},
		},
		"Google": {
			saslOverTLS + "sasl.login.callback.handler.class=com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler\n" + oauthJAAS + ";",
			on, SASL{Mechanism: MechanismGoogle},
		},
		"MSK": {
			saslOverTLS + "sasl.mechanism=AWS_MSK_IAM\nsasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler\n" +
				`sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName="p" awsRoleArn="r" awsDebugCreds=true;`,
			on, SASL{Mechanism: MechanismAWS, AWS: AWSLogin{Profile: "p", RoleARN: "r"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := parseClientProperties(t, test.content)
			if err != nil {
				t.Fatal(err)
			}
			got, err := cfg.Kafka.WithProperties(os.ReadFile)
			if err != nil || fmt.Sprint(got.Brokers) != "[a:1]" || got.TLS != test.tls || !reflect.DeepEqual(got.SASL, test.sasl) {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestUnsupportedPropertiesAreRefusedByNameAndLine(t *testing.T) {
	const (
		tlsOnly = "bootstrap.servers=a:1\nsecurity.protocol=SSL\n"
		plain   = saslOverTLS + "sasl.mechanism=PLAIN\n"
		login   = plainJAAS + `username="u" password="hunter2";` + "\n"
	)
	for _, test := range []struct{ content, want string }{
		{"acks=all", "bootstrap.servers is missing"},
		{"bootstrap.servers=a:1\n" + login, "c.properties:2: error: sasl.jaas.config: has no effect without security.protocol"},
		{saslOverTLS, "c.properties:2: error: security.protocol: sasl.mechanism is missing, and its default, Kerberos"},
		{saslOverTLS + "sasl.mechanism=GSSAPI\nsasl.kerberos.service.name=kafka", "c.properties:3: error: sasl.mechanism: Kerberos"},
		{saslOverTLS + "sasl.mechanism=PLAIN\\\nsasl.password=hunter2", `:3: error: sasl.mechanism: "PLAINsasl.password" is not supported`},
		{plain, ":3: error: sasl.mechanism: the username or password is missing"},
		{plain + "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;", ":4: error: sasl.jaas.config: Kerberos"},
		{plain + `sasl.jaas.config=com.acme.Vault required token="hunter2";`, ":4: error: sasl.jaas.config: the login module com.acme.Vault"},
		{plain + plainJAAS + "\n" + `password="hunter2";`, ":4: error: sasl.jaas.config: it must end with a semicolon"},
		{plain + plainJAAS + `username="u" password="hunter2" tokenauth=true;`, "delegation tokens"},
		{plain + plainJAAS + `username="u" password="${vault:kafka:pw}";`, `:4: error: sasl.jaas.config: config provider "vault"`},
		{plain + login + "sasl.client.callback.handler.class=com.acme.Handler", `:5: error: sasl.client.callback.handler.class: the callback handler "com.acme.Handler"`},
		{plain + login + "sasl.login.class=com.acme.Login", ":5: error: sasl.login.class: is not supported"},
		{saslOverTLS + oauthJAAS + `unsecuredLoginStringClaim_sub="a";`, "unsecured OAUTHBEARER tokens"},
		{tlsOnly + "ssl.keystore.type=PKCS11", `:3: error: ssl.keystore.type: "PKCS11" stores`},
		{tlsOnly + "ssl.crl.location=a.crl", ":3: error: ssl.crl.location: is not supported"},
		{tlsOnly + "ssl.key.location=k.pem", ":3: error: ssl.key.location: a client certificate and its key"},
		{tlsOnly + "enable.ssl.certificate.verification=false", ":3: error: enable.ssl.certificate.verification: false is not supported"},
	} {
		_, err := parseClientProperties(t, test.content)
		requireOneSecurityError(t, err, test.want)
	}
}

func TestWeakPropertiesWarnAsKeysDo(t *testing.T) {
	const client = saslOverTLS + oauthJAAS + `clientId="id" clientSecret="s";` + "\nsasl.oauthbearer.token.endpoint.url="
	for content, want := range map[string]string{
		client + "https://sso/token":                                         "",
		client + "http://sso/token":                                          "sends the client secret unencrypted",
		client + "HTTP://sso/token":                                          "sends the client secret unencrypted",
		client + "https://sso/token\nssl.endpoint.identification.algorithm=": "pose as a broker",
	} {
		path := filepath.Join(t.TempDir(), "c.properties")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		text := strings.Replace(withRoutes(ordersRoute), "brokers: ['b:9092']", "properties_file: '"+path+"'", 1)
		warnings := parsed(t, text).Warnings()
		if (len(warnings) == 0) != (want == "") || !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("%s\ngives %v, want %q", content, warnings, want)
		}
	}
}
