package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

const scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"

// scramLogin is three lines long.
func scramLogin(prefix, user string) string {
	return fmt.Sprintf("%[1]ssecurity.protocol=SASL_SSL\n%[1]ssasl.mechanism=SCRAM-SHA-512\n"+
		"%[1]ssasl.jaas.config=%s required username=%q password=\"hunter2\";\n", prefix, scramModule, user)
}

const (
	plainBrokers  = "bootstrap.servers=a:1\n"
	springBrokers = "spring.kafka.bootstrap-servers=a:1\n"
	springCommon  = "spring.kafka.properties."
)

// warnedKeys lists the keys of c.properties that have a warning.
func warnedKeys(t *testing.T, cfg *Config) string {
	t.Helper()
	var keys []string
	for _, warning := range cfg.Warnings() {
		if strings.Contains(warning.String(), "hunter2") {
			t.Errorf("a secret is in %s", warning)
		}
		if warning.File == "c.properties" {
			keys = append(keys, warning.Key)
		}
	}
	return strings.Join(keys, " ")
}

func TestTheLoginIsFoundUnderItsPrefix(t *testing.T) {
	t.Setenv("TILL_PASSWORD", "hunter2")
	springProtocol := springBrokers + "spring.kafka.security.protocol=SASL_SSL\n" + springCommon + "sasl.mechanism=SCRAM-SHA-512\n"
	jaas := func(options string) string {
		return springProtocol + springCommon + "sasl.jaas.config=" + scramModule + " required " + options + ";\n"
	}
	for name, test := range map[string]struct{ content, warned string }{
		"Spring": {content: springBrokers + scramLogin(springCommon, "till")},
		"Spring's brackets and relaxed names": {content: "spring.kafka.bootstrapServers[0]=a:1\nspring.kafka.Security.Protocol=SASL_SSL\n" +
			"spring.kafka.properties[sasl.mechanism]=SCRAM-SHA-512\n" +
			"spring.kafka.properties[sasl.jaas.config]=" + scramModule + " required username='till' password='hunter2';"},
		"Spring's properties win over its keys": {content: springBrokers + scramLogin(springCommon, "till") + "spring.kafka.security.protocol=PLAINTEXT"},
		"Spring's client wins over the common one": {content: "spring.kafka.bootstrap-servers=local:1\nspring.kafka.consumer.bootstrap-servers=a:1\n" +
			scramLogin("spring.kafka.consumer.properties.", "till") + scramLogin(springCommon, "other")},
		"one Spring client is secured": {content: springBrokers + scramLogin("spring.kafka.producer.properties.", "till") + "spring.kafka.consumer.group-id=g"},
		"Spring's JAAS": {content: springProtocol + "spring.kafka.jaas.enabled=true\nspring.kafka.jaas.loginModule=" + scramModule +
			"\nspring.kafka.jaas.control-flag=required\nspring.kafka.jaas.options.username=till\nspring.kafka.jaas.options[password]=${TILL_PASSWORD}"},
		"variables":                {content: jaas(`username="${TILL_USER:till}" password="${TILL_PASSWORD:wrong}"`)},
		"the file's own variables": {content: jaas(`username="${kafka.username}" password="${till.password}"`) + "kafka.username=${TILL_A:${TILL_B:till}}\ntill.password=wrong"},
		"a config provider":        {content: jaas(`username="till" password="${env:TILL_PASSWORD}"`)},
		"the rest of an application": {content: springBrokers + scramLogin(springCommon, "till") + "server.ssl.key-store-password=x\n" +
			"spring.datasource.password=x\nspring.rabbitmq.ssl.key-store-type=JKS\nspring.ssl.bundle.jks.web.keystore.location=x\n" +
			"app.kafka.topic.reset-password=x\nlogging.level.org.apache.kafka.common.security=DEBUG\nspring.kafka.ssl.enabled=false\n" +
			springCommon + "schema.registry.ssl.truststore.location=x\n" + springCommon + "basic.auth.user.info=a:b"},
		"Spring's active profile": {"spring.profiles.active=${TILL_STAGE:live}\n" + springBrokers + "#---\nspring.config.activate.on-profile=live | spare\n" +
			scramLogin(springCommon, "till") + "#---\n" + scramLogin(springCommon, "other") + "spring.config.activate.on-profile=!live", springCommon + "sasl.jaas.config"},
		"Spring Cloud Stream": {content: "spring.cloud.stream.kafka.binder.brokers=a:1\n" + scramLogin("spring.cloud.stream.kafka.binder.configuration.", "till")},
		"Quarkus' profiles": {content: "%prod.kafka.bootstrap.servers=a:1\n" + scramLogin("%prod.kafka.", "till") +
			"kafka.bootstrap.servers=local:1\nkafka.security.protocol=PLAINTEXT\n%dev.kafka.security.protocol=PLAINTEXT"},
		"MicroProfile's channels": {content: "kafka.bootstrap.servers=a:1\n" + scramLogin("mp.messaging.incoming.ssl.", "till") + scramLogin("mp.messaging.outgoing.rest-calls.", "till")},
		"a worker's clients":      {content: plainBrokers + scramLogin("consumer.", "till") + scramLogin("producer.override.", "till") + scramLogin("admin.", "till")},
		"a worker's other parts": {plainBrokers + scramLogin("", "till") + "listeners.https.ssl.keystore.location=x\nadmin.listeners.https.ssl.key.password=x\n" +
			"value.converter.basic.auth.user.info=a:b\nvalue.converter.schema.registry.ssl.keystore.location=x\n" +
			scramLogin("producer.confluent.monitoring.interceptor.", "other"), "producer.confluent.monitoring.interceptor.sasl.jaas.config"},
		"a worker with three logins": {plainBrokers + scramLogin("consumer.", "in") + scramLogin("", "till") + scramLogin("producer.", "out"),
			"consumer.sasl.jaas.config producer.sasl.jaas.config"},
		"one client skips the host name check": {plainBrokers + scramLogin("", "till") + "consumer.ssl.endpoint.identification.algorithm=none",
			"consumer.ssl.endpoint.identification.algorithm"},
		"Streams":                   {content: plainBrokers + scramLogin("consumer.", "other") + scramLogin("main.consumer.", "till")},
		"kcat":                      {content: "kafka.metadata.broker.list=a:1\nkafka.security.protocol=sasl_ssl\nkafka.sasl.mechanisms=SCRAM-SHA-512\nkafka.sasl.username=till\nkafka.sasl.password=hunter2"},
		"a prefix of its own":       {content: "shop.events.bootstrap.servers=a:1\n" + scramLogin("shop.events.", "till")},
		"a prefix under Spring's":   {content: "spring.msk.bootstrap-servers=a:1\n" + scramLogin("spring.msk.properties.", "till")},
		"a prefix like a plug-in's": {content: "currency-converter.history.kafka.bootstrap.servers=a:1\n" + scramLogin("currency-converter.history.kafka.", "till")},
		"profiles as lists": {"spring.profiles.active[0]=live\nspring.profiles.include=safe\n" + springBrokers + "#---\nspring.config.activate.on-profile[0]=safe\n" +
			scramLogin(springCommon, "till") + "#---\nspring.config.activate.on-profile[0]=dev\nspring.kafka.bootstrap-servers=dev:1", ""},
		"a channel that is not Kafka's": {content: "kafka.bootstrap.servers=a:1\n" + scramLogin("kafka.", "till") +
			"mp.messaging.outgoing.m.connector=smallrye-mqtt\nmp.messaging.outgoing.m.ssl.truststore.location=mqtt.jks"},
		"a complete login beside a client's store": {plainBrokers + scramLogin("", "till") + "consumer.ssl.truststore.location=other.jks", "consumer.ssl.truststore.location"},
		"the JVM's stores":                         {plainBrokers + scramLogin("", "till") + "javax.net.ssl.trustStore=t.jks", "javax.net.ssl.trustStore"},
		"a client ID that is a blank":              {plainBrokers + scramLogin("", "till") + "client.id=${HOSTNAME}", "client.id"},
		"a rack that is a blank":                   {plainBrokers + scramLogin("", "till") + "client.rack=${ZONE}", "client.rack"},
		"a second cluster":                         {springBrokers + scramLogin(springCommon, "till") + "audit.kafka.bootstrap.servers=b:1\n" + scramLogin("audit.kafka.", "other"), "audit.kafka.sasl.jaas.config"},
		"INI sections that agree":                  {content: "[default]\n" + plainBrokers + scramLogin("", "till") + "[consumer]\ngroup.id=g\n" + plainBrokers},
		"a stray variable":                         {plainBrokers + scramLogin("", "till") + "export KAFKA_SASL_PASSWORD=hunter2", "KAFKA_SASL_PASSWORD"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := parseClientProperties(t, test.content)
			if err != nil {
				t.Fatal(err)
			}
			got, err := cfg.Kafka.WithProperties(os.ReadFile)
			want := SASL{Mechanism: MechanismSCRAM512, Username: "till", Password: "hunter2"}
			if err != nil || fmt.Sprint(got.Brokers) != "[a:1]" || got.TLS != (TLS{Enabled: true}) || !reflect.DeepEqual(got.SASL, want) {
				t.Errorf("got %+v, %v", got, err)
			}
			if warned := warnedKeys(t, cfg); warned != test.warned {
				t.Errorf("warns of %q, want %q: %v", warned, test.warned, cfg.Warnings())
			}
		})
	}
}

func TestSpringsStoresAndBundles(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "application.properties")
	const pem = "-----BEGIN CERTIFICATE-----"
	for content, want := range map[string]TLS{
		"spring.kafka.ssl.trust-store-location=file:///my%20certs/t.jks\nspring.kafka.ssl.trustStorePassword=t\nspring.kafka.ssl.protocol=TLSv1.2\n" +
			"spring.kafka.consumer.ssl.key-store-location=classpath:/certs/k.p12\nspring.kafka.consumer.ssl.key_store_password=k": {
			CAFile: "/my certs/t.jks", CAPassword: "t", Keystore: Keystore{KeystoreFile: folder + "/certs/k.p12", KeystorePassword: "k"},
		},
		"spring.kafka.ssl.bundle=events\nspring.ssl.bundle.jks.events.truststore.location=file:t.p12\nspring.ssl.bundle.jks.events.keystore.location=/k.p12\n" +
			"spring.ssl.bundle.jks.events.key.password=p\nspring.ssl.bundle.jks.events.key.alias=a\nspring.ssl.bundle.jks.web.keystore.location=/web.p12": {
			CAFile: "t.p12", Keystore: Keystore{KeystoreFile: "/k.p12", KeyPassword: "p"},
		},
		"spring.kafka.ssl.bundle=events\nspring.ssl.bundle.pem.events.truststore.certificate=" + pem +
			"\nspring.ssl.bundle.pem.events.keystore.certificate=classpath:c.pem\nspring.ssl.bundle.pem.events.keystore.private-key=file:/k.pem": {
			CA: pem, CertFile: folder + "/c.pem", KeyFile: "/k.pem",
		},
	} {
		head := "spring.kafka.bootstrap-servers[0]=a:1\nspring.kafka.bootstrap-servers[1]=b:2\nspring.kafka.security.protocol=SSL\n"
		got, err := Kafka{Security: Security{PropertiesFile: path}}.WithProperties(func(string) ([]byte, error) { return []byte(head + content), nil })
		want.Enabled = true
		if err != nil || got.TLS != want || fmt.Sprint(got.Brokers) != "[a:1 b:2]" {
			t.Errorf("%s\ngives %+v, %v", content, got, err)
		}
	}
}

func TestAClientsCertificateIsUsedWhereThereIsNoOtherLogin(t *testing.T) {
	const clients = plainBrokers + "security.protocol=SSL\nconsumer.ssl.keystore.location=in.p12\nconsumer.ssl.truststore.location=ca.p12\n"
	for own, want := range map[string]TLS{
		"":                                 {Enabled: true, CAFile: "ca.p12", Keystore: Keystore{KeystoreFile: "in.p12"}},
		"ssl.keystore.location=worker.p12": {Enabled: true, Keystore: Keystore{KeystoreFile: "worker.p12"}},
	} {
		got, err := Kafka{Security: Security{PropertiesFile: "c.properties"}}.WithProperties(func(string) ([]byte, error) { return []byte(clients + own), nil })
		if err != nil || got.TLS != want {
			t.Errorf("%q gives %+v, %v", own, got.TLS, err)
		}
	}
}

func TestNoSecuritySettingIsDroppedInSilence(t *testing.T) {
	spring := springBrokers + scramLogin(springCommon, "till")
	password := func(text string) string { return strings.Replace(spring, "hunter2", text, 1) }
	for _, test := range []struct{ content, want string }{
		{plainBrokers + scramLogin("consumer.", "in") + scramLogin("producer.", "out"), ":4: error: consumer.sasl.jaas.config: disagrees with producer.sasl.jaas.config on line 7"},
		{plainBrokers + "security.protocol=PLAINTEXT\n" + scramLogin("consumer.", "in"), ":2: error: security.protocol: disagrees with consumer.security.protocol on line 3"},
		{plainBrokers + "security.protocol=SSL\n" + scramLogin("consumer.", "in"), ":2: error: security.protocol: disagrees with"},
		{spring + scramLogin("spring.kafka.consumer.properties.", "in") + "spring.kafka.producer.acks=all", "disagrees with spring.kafka.properties.sasl.jaas.config on line 4"},
		{spring + "spring.kafka.consumer.security.protocol=PLAINTEXT", ":2: error: spring.kafka.properties.security.protocol: gives way to spring.kafka.consumer.security.protocol on line 5"},
		{"east.bootstrap.servers=a:1\nwest.bootstrap.servers=b:1\n" + scramLogin("west.", "till"), ":1: error: east.bootstrap.servers: disagrees with west.bootstrap.servers"},
		{plainBrokers + "listener.name.inner.ssl.keystore.location=k", ":2: error: listener.name.inner.ssl.keystore.location: is not read under this prefix"},
		{plainBrokers + "security.inter.broker.protocol=SASL_SSL", ":2: error: security.inter.broker.protocol: is not read"},
		{plainBrokers + "other.security.protocol=SSL", "would connect with no TLS and no login; if it is meant for the bridge, write it as security.protocol"},
		{plainBrokers + "spring.msk.security.protocol=SSL", ":2: error: spring.msk.security.protocol: is not read under this prefix"},
		{plainBrokers + "security.protocol=SSL\nconsumer.ssl.keystore.location=in\nproducer.ssl.keystore.location=out", "disagrees with producer.ssl.keystore.location"},
		{plainBrokers + "KAFKA_SECURITY_PROTOCOL=SSL", ":2: error: KAFKA_SECURITY_PROTOCOL: is not read, as it is a variable"},
		{plainBrokers + "export SPRING_KAFKA_SECURITY_PROTOCOL=\"SSL\"\nexport A=b", ":2: error: SPRING_KAFKA_SECURITY_PROTOCOL: is not read"},
		{plainBrokers + "-X sasl.password=hunter2", ":2: error: sasl.password: is not read"},
		{plainBrokers + "-Dspring.kafka.security.protocol=SSL", ":2: error: -Dspring.kafka.security.protocol: is not read"},
		{plainBrokers + "spring.kafka.secure.protocol=SSL", ":2: error: spring.kafka.secure.protocol: is not read"},
		{"- name: KAFKA_SECURITY_PROTOCOL\n  value: SSL", "is YAML"},
		{plainBrokers + "app.kafka.password=hunter2", ":2: error: app.kafka.password: is not read, as no Kafka client knows this key"},
		{springBrokers + "spring.kafka.ssl.trust-store-location=t", ":2: error: spring.kafka.ssl.trust-store-location: has no effect without security.protocol"},
		{springBrokers + "#---\nspring.config.activate.on-profile=live\nspring.kafka.security.protocol=SSL", "choose the profile with SPRING_PROFILES_ACTIVE"},
		{plainBrokers + "%live.kafka.security.protocol=SSL", ":2: error: %live.kafka.security.protocol: is not read, as its profile is not active"},
		{password("${TILL_UNSET}"), ":4: error: spring.kafka.properties.sasl.jaas.config: TILL_UNSET has no value"},
		{password("a${hunter2}b"), "a placeholder has no value"},
		{password("${vault:hunter2}"), `config provider "vault"`},
		{password("${sm://hunter2}"), `config provider "sm"`},
		{springBrokers + "audit.kafka.servers=b:1\naudit.kafka.security.protocol=SSL", ":3: error: audit.kafka.security.protocol: is not read under this prefix"},
		{plainBrokers + "mp.messaging.incoming.x.tls-configuration-name=t", ":2: error: mp.messaging.incoming.x.tls-configuration-name: is not read"},
		{"[default]\n" + plainBrokers + scramLogin("", "till") + "[local]\nbootstrap.servers=b:1", "has sections that disagree, on lines 2 and 7"},
		{plainBrokers + "kafka.useSSL=true", ":2: error: kafka.useSSL: is not read"},
		{plainBrokers + "tls.enabled=true", ":2: error: tls.enabled: is not read"},
		{plainBrokers + "password=hunter2", ":2: error: password: is not read"},
		{plainBrokers + "java.security.auth.login.config=/jaas.conf", ":2: error: java.security.auth.login.config: is not read"},
		{plainBrokers + "KAFKA_URL=kafka+ssl://a:1", ":2: error: KAFKA_URL: is not read"},
		{"<?xml version=\"1.0\"?>\n<properties/>", "is XML"},
		{"s\x00s\x00l\x00", "UTF-16 with no byte order mark"},
		{password("${aes-gcm-nopadding::hunter2}"), `config provider "aes-gcm-nopadding"`},
		{password("${secret-manager:hunter2}"), `config provider "secret-manager"`},
		{password("${TILL_UNSET:#{null}}"), "TILL_UNSET has no value"},
		{password("${TILL_UNSET:-hunter2}"), "TILL_UNSET has no value"},
		{password("{{env:TILL_UNSET}}"), "holds a placeholder"},
		{password("@kafka.password@"), "holds a placeholder"},
		{password("{cipher}hunter2"), "is encrypted"},
		{password("{{ API_SECRET }}"), "holds a placeholder"},
		{password("${a.b}") + "a.b=${a.b}${a.b}", "in a circle"},
		{plainBrokers + strings.Replace(scramLogin("", "till"), "hunter2", "${PASSWORD}", 1), ":4: error: sasl.jaas.config: holds a placeholder that Kafka's clients do not fill"},
		{spring + "spring.kafka.ssl.bundle=absent", ":5: error: spring.kafka.ssl.bundle: names a bundle that this file does not define"},
		{spring + "spring.kafka.ssl.trust-store-location=base64:hunter2", "is not a file"},
		{spring + springCommon + "ssl.engine.factory.class=a.B", ":5: error: spring.kafka.properties.ssl.engine.factory.class: is not supported"},
		{springBrokers + "spring.kafka.security.protocol=SASL_SSL\n" + springCommon + "sasl.mechanism=PLAIN\n" +
			"spring.kafka.jaas.login-module=com.sun.security.auth.module.Krb5LoginModule", ":4: error: spring.kafka.jaas.login-module: Kerberos"},
		{"spring:\n  # ours\n  kafka:\n    bootstrap-servers: a:1", "c.properties: is YAML, not a properties file; write its Kafka settings in a .properties file"},
		{`{"security.protocol": "SSL"}`, "is JSON"},
		{strings.Repeat("%a.ssl.b=c\n", 1001), "more than 1000 connection settings"},
	} {
		_, err := parseClientProperties(t, test.content)
		requireOneSecurityError(t, err, test.want)
	}
}

func TestAPlaintextClientMayHaveSecuredNeighbours(t *testing.T) {
	for content, warned := range map[string]string{
		"listeners.https.ssl.keystore.location=k\nserver.ssl.key-store=k\nspring.datasource.password=p\nvalue.converter.basic.auth.user.info=a:b": "",
		"consumer.security.protocol=PLAINTEXT\nKAFKA_SSL_ENABLED=false\naudit.bootstrap.servers=b:1":                                              "",
		scramLogin("consumer.confluent.monitoring.interceptor.", "other"):                                                                         "consumer.confluent.monitoring.interceptor.security.protocol",
		"kafka.security.protocol=${TILL_PROTOCOL:PLAINTEXT}\nkafka.sasl.mechanism=PLAIN":                                                          "kafka.sasl.mechanism",
		"spring.cloud.stream.kafka.bindings.security-in-0.consumer.ack-mode=MANUAL":                                                               "",
		"bootstrap.servers=SASL_SSL://a:1": "bootstrap.servers",
		"spring.profiles.active=live":      "spring.profiles.active",
		"producer.bootstrap.servers=b:1":   "producer.bootstrap.servers",
	} {
		cfg, err := parseClientProperties(t, plainBrokers+content)
		if err != nil {
			t.Errorf("%s\ngives %v", content, err)
		} else if got := warnedKeys(t, cfg); got != warned || fmt.Sprint(cfg.Kafka.Brokers) != "[a:1]" {
			t.Errorf("%s\nwarns of %q, want %q", content, got, warned)
		}
	}
}

func TestTheRegistrysLoginIsFoundUnderItsPrefix(t *testing.T) {
	t.Setenv("TILL_PASSWORD", "hunter2")
	login := func(prefix, user string) string {
		return prefix + "schema.registry.url=https://r\n" + prefix + "basic.auth.credentials.source=USER_INFO\n" +
			prefix + "basic.auth.user.info=" + user + ":hunter2\n" + prefix + "schema.registry.ssl.truststore.location=r.jks\n"
	}
	read := func(content string) (SchemaRegistry, error) {
		return SchemaRegistry{PropertiesFile: "c.properties"}.WithProperties(func(string) ([]byte, error) { return []byte(content), nil })
	}
	for _, content := range []string{
		strings.Replace(login(springCommon, "till"), "hunter2", "${TILL_PASSWORD}", 1) + "spring.kafka.ssl.trust-store-location=kafka.jks",
		login("spring.kafka.consumer.properties.", "till") + login("spring.kafka.producer.properties.", "till"),
		login("mp.messaging.connector.smallrye-kafka.", "till"),
		login("value.converter.", "till") + "confluent.metadata.basic.auth.user.info=other:x",
		login("key.converter.", "till") + login("value.converter.", "till") + scramLogin("consumer.", "in") + scramLogin("producer.", "out"),
		login("", "till") + login("value.converter.", "other"),
		strings.Replace(login("consumer.", "till"), "consumer.basic.auth.user", "consumer.schema.registry.basic.auth.user", 1),
		springCommon + "schema.registry.url=https://r\n" + springCommon + "schema.registry.ssl.truststore.location=r.jks\n" +
			springCommon + "basic.auth.credentials.source=SASL_INHERIT\n" + scramLogin(springCommon, "till"),
	} {
		if got, err := read(content); err != nil || got.URL != "https://r" || got.Username != "till" || got.Password != "hunter2" || got.TLS().CAFile != "r.jks" {
			t.Errorf("%s\ngives %+v, %v", content, got, err)
		}
	}
	for content, want := range map[string]string{
		login("key.converter.", "in") + login("value.converter.", "out"):                  ":3: key.converter.basic.auth.user.info: disagrees with value.converter.basic.auth.user.info on line 7",
		"schema.registry.url=https://r\nSCHEMA_REGISTRY_BASIC_AUTH_USER_INFO=a:hunter2":   ":2: SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO: is not read",
		"schema.registry.url=https://r\nkafka.connect.basic.auth.user.info=a:hunter2":     ":2: kafka.connect.basic.auth.user.info: is not read",
		"schema.registry.url=https://r\nkafka.apicurio.auth.client.secret=hunter2":        ":2: kafka.apicurio.auth.client.secret: is not read",
		"schema.registry.url=https://r\n" + springCommon + "bearer.auth.token=hunter2\n ": ":2: spring.kafka.properties.bearer.auth.token: is not supported",
	} {
		_, err := read(content)
		requireOneSecurityError(t, err, want)
	}
	_, err := SchemaRegistry{URL: "https://r", PropertiesFile: "c.properties"}.WithProperties(func(string) ([]byte, error) {
		return []byte(login("key.converter.", "in") + login("value.converter.", "out")), nil
	})
	requireOneSecurityError(t, err, "disagrees with")
}
