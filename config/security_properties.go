package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config/clientprops"
)

// WithProperties returns k with what its properties file says in Brokers, ClientID, Rack, TLS and SASL.
// Every file is read through readFile, so that a caller can watch them for rotation.
func (k Kafka) WithProperties(readFile func(path string) ([]byte, error)) (Kafka, error) {
	faults := readProperties(k.PropertiesFile, protocolKey, readFile, &k, (*Kafka).takeProperties)
	return k, joinFaults(faults)
}

func (k *Kafka) takeProperties(r *propertyReader) {
	if k.ClientID == "" {
		k.ClientID = r.clientID()
	}
	if k.Rack == "" {
		k.Rack = r.rack()
	}
	if len(k.Brokers) == 0 {
		k.Brokers = r.brokers()
	}
	encrypted, logsIn := r.protocol()
	if encrypted {
		k.TLS = r.tls()
		r.refuseUnused("ssl.")
	}
	if logsIn {
		before := len(r.faults)
		k.SASL = r.sasl()
		// Once a mechanism is refused, listing its other keys as unused would add nothing.
		if len(r.faults) == before {
			r.refuseUnused("sasl.")
		}
	}
	if encrypted || logsIn {
		r.use("bootstrap.servers") // Even beside kafka.brokers: one cluster's password must not go to another.
	}
	if brokers := r.entries["bootstrap.servers"]; !encrypted && strings.Contains(strings.ToUpper(brokers.Value), "SSL://") {
		r.warn(brokers.Entry, "names a listener with TLS, which does not turn TLS on", "add security.protocol=SSL or SASL_SSL")
	}
	r.warnOfUnused()
	r.reportUnread(clientprops.Kafka, r.entries, clientprops.Protection{TLS: encrypted, Login: logsIn})
}

// clientID does without one that cannot be filled in, such as ${HOSTNAME}, since nothing depends on it but a quota.
func (r *propertyReader) clientID() string {
	const key = "client.id"
	id, bad := r.file.Value(r.entries[key])
	if bad != nil {
		r.warn(r.entries[key].Entry, "is not used: "+bad.Cause, "if a quota goes by that name, set kafka.client_id")
	} else if !isClientID(id) {
		r.refuse(key, "is not a client ID", clientIDRule)
	}
	return id
}

// rack does without one that cannot be used, since every partition can be read from its leader.
func (r *propertyReader) rack() string {
	setting := r.entries["client.rack"]
	rack, bad := r.file.Value(setting)
	rack = strings.TrimSpace(rack)
	if bad != nil {
		r.warn(setting.Entry, "is not used: "+bad.Cause, "to read from followers in the bridge's zone, set kafka.rack")
	} else if !isRack(rack) {
		r.warn(setting.Entry, "is not used: it is not the name of a rack", rackRule)
		return ""
	}
	return rack
}

const protocolKey = "security.protocol"

var brokerAddress = regexp.MustCompile(`^(?:[\w-]+://)?([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?$`)

func (r *propertyReader) brokers() []string {
	key := r.spelling("bootstrap.servers", "metadata.broker.list")
	var brokers []string
	for _, address := range strings.FieldsFunc(r.value(key), func(c rune) bool { return c == ',' || c <= ' ' }) {
		parts := brokerAddress.FindStringSubmatch(address)
		if parts == nil {
			r.refuse(key, "is not a list of host:port",
				"separate brokers by commas, with no quotes and no comment on the line")
			return nil
		}
		brokers = append(brokers, parts[1]+cmp.Or(parts[2], ":9092"))
	}
	if len(brokers) == 0 {
		r.refuse(key, "bootstrap.servers is missing", "set it, or kafka.brokers")
	}
	return brokers
}

func (r *propertyReader) protocol() (encrypted, logsIn bool) {
	const key = protocolKey
	switch strings.ToUpper(r.value(key)) {
	case "":
		// Java would connect in plaintext, which cannot be what such a file is for.
		for _, other := range r.keys() {
			if securityKey.MatchString(other) {
				r.refuse(other, "has no effect without security.protocol",
					"add security.protocol=SSL, SASL_SSL or SASL_PLAINTEXT")
				break
			}
		}
	case "PLAINTEXT":
	case "SSL":
		return true, false
	case "SASL_PLAINTEXT":
		return false, true
	case "SASL_SSL":
		return true, true
	default:
		r.refuse(key, "is not a protocol",
			"write PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, with no quotes and no comment on the line")
	}
	return false, false
}

var (
	securityKey = regexp.MustCompile(`^(ssl|sasl|jaas)\.[\w.-]+$`)
	// harmlessKey matches what tunes the other client's internals, or serves only a broker or Kerberos.
	harmlessKey = regexp.MustCompile(`^(` +
		`ssl\.(protocol|enabled\.protocols|cipher\.suites|curves\.list|sigalgs\.list|providers?|client\.auth|` +
		`(key|trust)manager\.algorithm|secure\.random\.implementation)|` +
		`bearer\.auth\.(cache\..*|.*\.claim\.name)|` +
		`sasl\.(kerberos\..*|login\.(refresh|retry|connect|read)\..*|enabled\.mechanisms|mechanism\..*|` +
		`oauthbearer\.(jwks\..*|expected\..*|.*\.claim\.name|clock\.skew\.seconds|header\.urlencode)))$`)
)

func (r *propertyReader) refuseUnused(prefix string) {
	for _, key := range r.keys() {
		if strings.HasPrefix(key, prefix) && !r.used[key] && !harmlessKey.MatchString(key) {
			r.refuse(key, "is not supported, or not with this file's other settings", "remove it from a copy of the file")
		}
	}
}

// warnOfUnused warns of the TLS or SASL keys that the protocol leaves out, as Java's clients do.
func (r *propertyReader) warnOfUnused() {
	for _, key := range r.keys() {
		if securityKey.MatchString(key) && !r.used[key] && !harmlessKey.MatchString(key) {
			r.warn(r.entries[key].Entry, "has no effect with this security.protocol and login", "remove it, or check the protocol")
		}
	}
}

func (r *propertyReader) tls() TLS {
	if key := "ssl.bundle"; r.value(key) != "" {
		r.refuse(key, "names a bundle that this file does not define", "copy its spring.ssl.bundle keys here")
	}
	settings := TLS{
		Enabled:    true,
		CA:         cmp.Or(r.value("ssl.truststore.certificates"), r.value("ssl.ca.pem")),
		CAFile:     cmp.Or(r.value("ssl.truststore.location"), r.verbatim("ssl.ca.location")),
		CAPassword: Secret(r.value("ssl.truststore.password")),
		Cert:       cmp.Or(r.value("ssl.keystore.certificate.chain"), r.value("ssl.certificate.pem")),
		CertFile:   r.verbatim("ssl.certificate.location"),
		Key:        Secret(cmp.Or(r.value("ssl.keystore.key"), r.value("ssl.key.pem"))),
		KeyFile:    r.verbatim("ssl.key.location"),
	}
	settings.KeystoreFile = r.value("ssl.keystore.location")
	settings.KeystorePassword = Secret(r.value("ssl.keystore.password"))
	if settings.KeyFile != "" {
		settings.KeyPassword = Secret(r.verbatim("ssl.key.password"))
	} else {
		settings.KeyPassword = Secret(r.value("ssl.key.password"))
	}
	if settings.CAFile == "probe" { // librdkafka's word for the system's CAs
		settings.CAFile = ""
	}
	if settings.CA != "" && settings.CAFile != "" {
		r.refuse(r.spelling("ssl.truststore.certificates", "ssl.ca.pem"), "a CA file is set too", "keep one of them")
	}
	hasCert, hasKey := settings.Cert != "" || settings.CertFile != "", settings.Key != "" || settings.KeyFile != ""
	culprit := r.spelling("ssl.keystore.certificate.chain", "ssl.certificate.pem", "ssl.certificate.location",
		"ssl.keystore.key", "ssl.key.pem", "ssl.key.location")
	switch {
	case settings.KeystoreFile != "" && (hasCert || hasKey):
		r.refuse(culprit, "ssl.keystore.location is set too", "keep one of them")
	case hasCert != hasKey:
		r.refuse(culprit, "a client certificate and its key are needed together", "set the other too")
	}
	for _, key := range []string{"ssl.keystore.type", "ssl.truststore.type"} {
		if kind := r.value(key); !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, strings.ToUpper(kind)) {
			r.refuse(key, firstWord(kind)+" stores are not supported", "convert the store to PKCS12, JKS or PEM")
		}
	}
	if key := "enable.ssl.certificate.verification"; strings.EqualFold(r.value(key), "false") {
		r.refuse(key, "false is not supported", "set ssl.ca.location to the broker's CA or its self-signed certificate")
	}
	const check = "ssl.endpoint.identification.algorithm"
	switch strings.ToLower(r.value(check)) {
	case "https":
	case "", "none":
		_, settings.SkipHostnameCheck = r.entries[check]
	default:
		r.refuse(check, "is not known", "write https, or leave it empty to skip the host name check")
	}
	return settings
}

// firstWord quotes the start of a value. A stray backslash can join the next line, and its secret, to the rest.
func firstWord(value string) string {
	if end := strings.IndexAny(value, " =:"); end >= 0 {
		value = value[:end]
	}
	return fmt.Sprintf("%q", value)
}
