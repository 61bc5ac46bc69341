// Package config loads, defaults and validates topicferry's configuration.
package config

import "time"

// Config is a whole configuration. After Load, every default is filled in.
type Config struct {
	// Kafka says how to reach the Kafka cluster.
	Kafka Kafka `mapstructure:"kafka"`
	// PubSub says how to reach Pub/Sub.
	PubSub PubSub `mapstructure:"pubsub"`
	// HTTP is the listener for metrics, probes and the status page.
	HTTP HTTP `mapstructure:"http"`
	// Log shapes the log on stderr.
	Log Log `mapstructure:"log"`
	// Tracing sends spans to a collector.
	Tracing Tracing `mapstructure:"tracing"`
	// SchemaRegistry is the registry of the routes that have a schema.
	SchemaRegistry SchemaRegistry `mapstructure:"schema_registry"`
	// Push is the listener of the routes with pubsub.delivery: push.
	Push PushListener `mapstructure:"push"`
	// MemoryBudget bounds the records that the process holds, over all routes. When it is used up, reading waits and
	// nothing is dropped. Zero, the default, picks 64MiB, or a quarter of the container's limit if that is less.
	MemoryBudget ByteSize `mapstructure:"memory_budget"`
	// DrainTimeout is how long a stop or a rebalance waits for records in flight (15s).
	// Those still unconfirmed then may be sent again.
	DrainTimeout time.Duration `mapstructure:"drain_timeout"`
	// Principals ties Kafka principals to Google identities (none). With it, plan and apply include the bindings that
	// the cluster's ACLs justify.
	// See docs/reference/rights.md#from-acls-to-iam.
	Principals []Principal `mapstructure:"principals"`
	// Topics lists Pub/Sub topics for apply to make (none). Name a route's topic here to give it further subscriptions.
	Topics []Topic `mapstructure:"topics"`
	// SharedDefaults holds the same settings as defaults, for the routes of every file. A file's own defaults win.
	// See docs/reference/routes.md#several-files.
	SharedDefaults Route `mapstructure:"shared_defaults"`
	// Defaults holds any route setting but name and retired, for every route of its file that does not set it itself.
	// See docs/reference/routes.md#defaults.
	Defaults Route `mapstructure:"defaults"`
	// Routes lists what to move (none). A file without any is valid, but gives run nothing to do.
	Routes []Route `mapstructure:"routes"`

	// retired has the routes that Load took out of Routes, so that nothing runs one by mistake.
	retired  []Route
	warnings []Diagnostic
	// files has each route's file, by the route's name.
	files map[string]string
}

// FileOf returns the path of the file that has a route.
func (c *Config) FileOf(route string) string { return c.files[route] }

// Kafka says how to reach the Kafka cluster.
type Kafka struct {
	// Brokers is a list of host:port. It is required, unless a properties file supplies it or the file has only topics.
	Brokers []string `mapstructure:"brokers"`
	// ClientID is the name by which brokers log the bridge and apply quotas to it. Left out, it is the properties file's
	// client.id, or else topicferry.
	ClientID string `mapstructure:"client_id"`
	// Rack is the zone that this replica runs in, as the brokers' broker.rack spells it. The bridge then reads from a
	// follower in that zone, if the cluster offers one. Left out, it is the properties file's client.rack, or else none.
	Rack string `mapstructure:"rack"`
	// StateTopic holds what the bridge must remember besides offsets (_topicferry).
	// Without the topic, run warns and still moves records.
	StateTopic string `mapstructure:"state_topic"`
	// ReplicationFactor is that of the Kafka topics which topicferry creates. Zero, the default, gives 3, or one for each
	// broker of a smaller cluster, or the broker's default if that is higher.
	ReplicationFactor int `mapstructure:"replication_factor"`
	// InstanceID turns on static group membership (none). It must differ between replicas and survive restarts.
	InstanceID string `mapstructure:"instance_id"`
	// SessionTimeout is how long a silent replica keeps its partitions (45s). After a crash, their records wait that long.
	SessionTimeout time.Duration `mapstructure:"session_timeout"`
	// RefreshInterval is how often new topics and partitions are looked for (10s).
	RefreshInterval time.Duration `mapstructure:"refresh_interval"`
	// Compression is the codec of what is written to Kafka: none (the default), gzip, snappy, lz4 or zstd.
	Compression string `mapstructure:"compression"`

	Security `mapstructure:",squash"`
}

// PubSub says how to reach Pub/Sub.
type PubSub struct {
	// Project is the project of short names. It is required.
	Project string `mapstructure:"project"`
	// ProjectNumber names the project's Pub/Sub service agent without a look-up (none).
	// See docs/reference/provisioning.md#iam.
	ProjectNumber int64 `mapstructure:"project_number"`
	// Endpoint is host:port (pubsub.googleapis.com:443). Pub/Sub keeps order only within a region, so an ordered route
	// that publishes needs a regional one, such as us-east1-pubsub.googleapis.com:443.
	Endpoint string `mapstructure:"endpoint"`
	// Compression is the codec of publish requests in transit: none (the default) or gzip.
	Compression string `mapstructure:"compression"`
	// AckDeadline is the lease that the bridge takes on received messages, and keeps extending (30s; 10s to 600s).
	// After a crash, those messages wait that long for another replica.
	AckDeadline time.Duration `mapstructure:"ack_deadline"`
	// Labels go on every topic, subscription and snapshot that topicferry makes (none). A route's or topic's own win.
	// See docs/reference/provisioning.md#labels-keys-and-regions.
	Labels Labels `mapstructure:"labels"`
	// KMSKey is the customer-managed key of every topic that topicferry makes, as
	// projects/P/locations/L/keyRings/R/cryptoKeys/K. Left out, it is not managed.
	KMSKey string `mapstructure:"kms_key"`
	// StorageRegions lists the regions where those topics may store messages. Left out, they are not managed.
	StorageRegions []string `mapstructure:"storage_regions"`
	// EnforceInTransit makes those topics refuse requests that arrive outside storage_regions (false).
	EnforceInTransit bool `mapstructure:"enforce_in_transit"`

	Identity `mapstructure:",squash"`
}

// HTTP is the listener for metrics, probes and the status page. See docs/reference/output.md#http-routes.
type HTTP struct {
	// Listen is host:port (127.0.0.1:9464). Port 0 picks a free one, and an empty host means every interface.
	Listen string `mapstructure:"listen"`
	// Pprof serves Go's profiles under /debug/pprof/ (false). Whoever reaches the listener can then
	// read stack traces and spend the bridge's CPU on profiling.
	Pprof bool `mapstructure:"pprof"`
}

// Log shapes the log on stderr.
type Log struct {
	// Level is the least severe level that is written: debug, info (the default), warn or error.
	Level string `mapstructure:"level"`
	// Format is json, text, or auto (the default): text on a terminal and JSON elsewhere.
	Format string `mapstructure:"format"`
}

// ByteSize is a number of bytes, written with a unit: 64MiB, 10MB.
type ByteSize int64
