package config

import (
	"fmt"
	"math"
	"net"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topicferry/topicferry/internal/problem"
)

func (c *Config) checkAll(top section) {
	c.checkFiles(top)                      // It comes first, as the checks below open properties files.
	c.Kafka.checkSecurity(top.in("kafka")) // It comes early, as a properties file may supply the brokers.
	c.PubSub.checkIdentity(top.in("pubsub"))
	if _, _, ok := splitAddress(c.HTTP.Listen); !ok {
		top.fail("http.listen", "is not one host and port", `write host:port, as in 127.0.0.1:9464, or ":9464" for every interface`)
	}
	c.Tracing.check(top.in("tracing"))
	c.SchemaRegistry.check(top.in("schema_registry"))
	if len(c.Kafka.Brokers) == 0 && c.Kafka.PropertiesFile == "" && !c.onlyProvisions() {
		top.fail("kafka.brokers", "is missing", "list at least one broker, as in brokers: [broker-1:9092]")
	}
	c.Kafka.checkCluster(top.in("kafka"))
	c.PubSub.checkService(top.in("pubsub"))
	c.PubSub.checkStorage(top.in("pubsub"))
	keyword(top, "log.level", &c.Log.Level, "debug", "info", "warn", "error")
	keyword(top, "log.format", &c.Log.Format, "auto", "text", "json")
	requirePositive(top, "drain_timeout", c.DrainTimeout)
	c.checkPrincipals(top)
	c.checkTopics(top)
	c.checkRoutes(top)
	c.checkTopicsStayInTheirFile(top)
}

// onlyProvisions reports whether the file declares Pub/Sub resources and nothing that involves Kafka.
func (c *Config) onlyProvisions() bool {
	if len(c.Routes) > 0 {
		return !slices.ContainsFunc(c.Routes, func(r Route) bool { return !r.Retired })
	}
	return len(c.Topics) > 0 && len(c.Principals) == 0
}

func (k *Kafka) checkCluster(at section) {
	for i, broker := range k.Brokers {
		checkAddress(at, itemKey("brokers", i), broker, "broker-1:9092")
	}
	if !isClientID(k.ClientID) {
		at.fail("client_id", "is not a client ID", clientIDRule)
	}
	if !isRack(k.Rack) {
		at.fail("rack", "is not the name of a rack", rackRule)
	}
	checkKafkaTopic(at, "state_topic", k.StateTopic)
	if k.InstanceID != "" && !isKafkaName(k.InstanceID) {
		at.fail("instance_id", quote(k.InstanceID)+" is not an ID that Kafka allows", kafkaNameRule)
	}
	if k.ReplicationFactor > math.MaxInt16 {
		at.fail("replication_factor", "is more than Kafka allows", "use at most the number of brokers")
	}
	requirePositive(at, "session_timeout", k.SessionTimeout)
	requirePositive(at, "refresh_interval", k.RefreshInterval)
	keyword(at, "compression", &k.Compression, "none", "gzip", "snappy", "lz4", "zstd")
}

const clientIDRule = "use at most 1,000 bytes, on one line"

// isClientID allows what brokers do, since some services read options from the ID, as in app,warpstream_az=us-east1-b.
func isClientID(id string) bool {
	return len(id) <= 1000 && !strings.ContainsAny(id, "\x00\r\n")
}

const rackRule = "write it as the brokers' broker.rack does, as in us-east1-b, or set TOPICFERRY_KAFKA_RACK to that"

// isRack refuses what can match no broker's, such as a $(ZONE) or ${ZONE} that nothing has filled in.
func isRack(rack string) bool {
	return isClientID(rack) && rack == strings.TrimSpace(rack) && !strings.ContainsAny(rack, "${}")
}

// projectID is looser than Google's rule, since emulators take any name and old projects start with "domain:".
var projectID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]*$`)

func (p *PubSub) checkService(at section) {
	at.require("project", p.Project, "name the Google Cloud project, as in project: my-project")
	if !projectID.MatchString(p.Project) {
		at.fail("project", quote(p.Project)+" is not a project ID", "write the ID alone, as in my-project")
	}
	checkAddress(at, "endpoint", p.Endpoint, "us-east1-pubsub.googleapis.com:443")
	keyword(at, "compression", &p.Compression, "none", "gzip")
	if p.AckDeadline < minAckDeadline || p.AckDeadline > maxAckDeadline {
		at.fail("ack_deadline", fmt.Sprintf("%v is outside the range that Pub/Sub allows", p.AckDeadline), "use 10s to 600s")
	}
}

// checkAddress does not show the address, which may be a URL with a password in it.
func checkAddress(at section, key, address, example string) {
	switch host, port, ok := splitAddress(address); {
	case strings.Contains(address, "://"):
		at.fail(key, "is a URL", "write only host:port, as in "+example)
	case !ok || port == 0 || host == "":
		at.fail(key, "is not one host and port", "write host:port, as in "+example)
	}
}

// splitAddress reports false unless address is one host:port. It allows an empty host and port 0, as a listener does.
func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil && portErr == nil && !strings.ContainsAny(host, " \t,;/@${}")
}

func requirePositive[T time.Duration | int](at section, key string, value T) {
	if value <= 0 {
		at.fail(key, "must be more than 0", "raise it, or remove it to get the default")
	}
}

// checkFiles refuses a file's content in any *_file key, and makes the relative paths that the configuration file
// holds relative to that file.
func (c *Config) checkFiles(top section) {
	leaves := leafFields(reflect.TypeFor[Config]())
	for _, leaf := range leaves {
		inlineKey, isFile := strings.CutSuffix(leaf.key, "_file")
		if !isFile {
			continue
		}
		path := reflect.ValueOf(c).Elem().FieldByIndex(leaf.index)
		if bad := CheckPath(path.String()); bad != nil {
			if slices.ContainsFunc(leaves, func(other field) bool { return other.key == inlineKey }) {
				bad.Cure = "use " + inlineKey[strings.LastIndexByte(inlineKey, '.')+1:] + " for text"
			}
			top.fail(leaf.key, bad.Cause, bad.Cure)
		} else if from := top.report.origins[leaf.key]; from.variable == "" {
			path.SetString(besideFile(from.file, path.String()))
		}
	}
}

func besideFile(file, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// CheckPath refuses content that was pasted in place of a path. It may be a secret, and a failure to open it would show it.
func CheckPath(path string) *problem.Problem {
	switch trimmed := strings.TrimSpace(path); {
	case strings.HasPrefix(trimmed, "{"):
		return invalid("holds JSON, not a path", "put the key in a file and name that")
	case strings.Contains(trimmed, "-----BEGIN"):
		return invalid("holds PEM text, not a path", "put the text in a file and name that")
	case strings.Contains(trimmed, "\n"):
		return invalid("holds several lines, not a path", "put the text in a file and name that")
	default:
		return nil
	}
}
