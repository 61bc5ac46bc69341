package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config/clientprops"
)

// WithProperties returns k with what its properties file says in Brokers, ClientID, TLS and SASL.
// Every file is read through readFile, so that a caller can watch them for rotation.
func (k Kafka) WithProperties(readFile func(path string) ([]byte, error)) (Kafka, error) {
	faults := readProperties(k.PropertiesFile, readFile, k.takeProperties)
	return k, joinFaults(faults)
}

// joinFaults returns one Problem for each fault of a properties file.
func joinFaults(faults []Diagnostic) error {
	errs := make([]error, len(faults))
	for i, fault := range faults {
		place := fault.File
		if fault.Line > 0 {
			place = fmt.Sprintf("%s:%d: %s", fault.File, fault.Line, fault.Key)
		}
		errs[i] = invalid(fault.Message, fault.Cure).At(place)
	}
	return errors.Join(errs...)
}

// propertyReader tracks which keys were understood, so that no security setting is dropped in silence.
type propertyReader struct {
	path     string
	entries  map[string]clientprops.Entry
	readFile func(string) ([]byte, error)
	used     map[string]bool
	// faults with no line concern the whole file, or a key that it lacks.
	faults []Diagnostic
}

// readProperties hands the file at path, if one is named, to take. It returns the faults in the file's order.
func readProperties(path string, readFile func(string) ([]byte, error), take func(*propertyReader)) []Diagnostic {
	if path == "" {
		return nil
	}
	r := &propertyReader{path: path, readFile: readFile, used: map[string]bool{}}
	data, err := readFile(path)
	if err != nil {
		r.refuse("", "cannot be read: "+cmp.Or(errors.Unwrap(err), err).Error(), "")
		return r.faults
	}
	r.entries, err = clientprops.Parse(data)
	if err != nil {
		r.refuse("", err.Error(), "")
		return r.faults
	}
	take(r)
	for _, key := range r.keys() {
		if r.used[key] && strings.HasSuffix(key, ".location") {
			if bad := CheckPath(r.verbatim(key)); bad != nil {
				r.refuse(key, bad.Cause, bad.Cure)
			}
		}
	}
	slices.SortStableFunc(r.faults, func(a, b Diagnostic) int { return a.Line - b.Line })
	return r.faults
}

func (k *Kafka) takeProperties(r *propertyReader) {
	if k.ClientID == "" {
		k.ClientID = r.value("client.id")
		if !isClientID(k.ClientID) {
			r.refuse("client.id", "is not a client ID", clientIDRule)
		}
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
}

// refuse keeps a key's first fault, from which any later one follows.
func (r *propertyReader) refuse(key, cause, cure string) {
	written := cmp.Or(r.entries[key].Key, key)
	if !slices.ContainsFunc(r.faults, func(fault Diagnostic) bool { return fault.Key == written }) {
		r.faults = append(r.faults, Diagnostic{
			Severity: SeverityError, File: r.path, Line: r.entries[key].Line, Key: written, Message: cause, Cure: cure,
		})
	}
}

// value reads a key as Java does.
func (r *propertyReader) value(key string) string {
	r.used[key] = true
	value, bad := clientprops.Expand(r.entries[key].Value, r.entries, r.readFile)
	if bad != nil {
		r.refuse(key, bad.Cause, bad.Cure)
		return r.entries[key].Value
	}
	return value
}

// verbatim reads a key that only librdkafka has, where a backslash is just a backslash.
func (r *propertyReader) verbatim(key string) string {
	entry := r.entries[key]
	if entry.Verbatim == "" || strings.Contains(entry.Verbatim, "${") || strings.HasSuffix(entry.Verbatim, `\`) && len(entry.Value) > len(entry.Verbatim) {
		return r.value(key) // A placeholder or a continued line shows that the file was written for Java.
	}
	r.used[key] = true
	return entry.Verbatim
}

// spelling marks alternative keys as understood. It returns the first that the file sets, or else the first of all.
func (r *propertyReader) spelling(keys ...string) string {
	for _, key := range keys {
		r.used[key] = true
	}
	return keys[max(0, slices.IndexFunc(keys, func(key string) bool { return r.entries[key].Value != "" }))]
}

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
	const key = "security.protocol"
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

// keys returns the keys that have a value, in the file's order.
func (r *propertyReader) keys() []string {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(r.entries)), func(key string) bool { return r.entries[key].Value == "" })
	slices.SortFunc(keys, func(a, b string) int { return r.entries[a].Line - r.entries[b].Line })
	return keys
}

var (
	securityKey = regexp.MustCompile(`^(ssl|sasl)\.[a-z0-9._-]+$`)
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

func (r *propertyReader) tls() TLS {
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
