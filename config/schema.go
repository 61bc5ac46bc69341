package config

import "cmp"

// SchemaRegistry says how to reach a registry with Confluent's API. It logs in by one of a user name, a token, OAuth and Google.
// Files are read again when they change.
type SchemaRegistry struct {
	// URL is the registry's address, with its path if it has one, or those of several nodes with commas between them.
	// Routes with a schema need it, unless a properties file supplies it.
	URL string `mapstructure:"url"`
	// PropertiesFile is a Confluent client's properties file, which may be Kafka's too. It takes the place of every other key
	// here but google, and of url if that is left out. See docs/reference/connections.md#the-schema-registry.
	PropertiesFile string `mapstructure:"properties_file"`
	// Auth is how to log in: none, basic, bearer, oauth or google. Left out, it follows from the keys that are set.
	Auth RegistryAuth `mapstructure:"auth"`
	// Username is the user, or Confluent Cloud's API key, for basic.
	Username string `mapstructure:"username"`
	// Password is the password, or Confluent Cloud's API secret, for basic.
	Password Secret `mapstructure:"password"`
	// PasswordFile holds the password instead.
	PasswordFile string `mapstructure:"password_file"`
	// Token is the token for bearer.
	Token Secret `mapstructure:"token"`
	// TokenFile holds the token instead. Something else must keep it fresh.
	TokenFile string `mapstructure:"token_file"`
	// OAuth gets tokens by the client credentials grant.
	OAuth OAuthClient `mapstructure:"oauth"`
	// LogicalCluster is the registry's ID in Confluent Cloud, such as lsrc-abc123, for a login with a token or OAuth.
	LogicalCluster string `mapstructure:"logical_cluster"`
	// IdentityPool is the ID of the identity pool in Confluent Cloud, such as pool-abcd, for the same logins.
	IdentityPool string `mapstructure:"identity_pool"`
	// Google says who the bridge is to the registry of Managed Service for Apache Kafka. It takes nothing from the keys under pubsub.
	Google Identity `mapstructure:"google"`
	// CA is PEM text that vouches for the registry, in place of the system's CAs.
	CA string `mapstructure:"ca"`
	// CAFile holds the CA instead, in PEM, JKS or PKCS12.
	CAFile string `mapstructure:"ca_file"`
	// CAPassword opens a trust store in ca_file.
	CAPassword Secret `mapstructure:"ca_password"`
	// CAPasswordFile holds that password instead.
	CAPasswordFile string `mapstructure:"ca_password_file"`
	// CertFile holds the client's certificate chain in PEM.
	CertFile string `mapstructure:"cert_file"`
	// KeyFile holds the client's private key in PEM, which may be encrypted.
	KeyFile string `mapstructure:"key_file"`

	Keystore `mapstructure:",squash"`

	// fileTLS is what the properties file says. As a pointer it keeps its secrets out of a printed struct.
	fileTLS *TLS
}

// RegistryAuth is a way to log in to a schema registry.
type RegistryAuth string

// The ways to log in to a schema registry.
const (
	RegistryNoAuth RegistryAuth = "none"
	RegistryBasic  RegistryAuth = "basic"
	RegistryBearer RegistryAuth = "bearer"
	RegistryOAuth  RegistryAuth = "oauth"
	RegistryGoogle RegistryAuth = "google"
)

// RouteSchema says what becomes of values in a schema registry's framing. Keys always pass untouched.
// After Load, it is zero on a route without a schema.
type RouteSchema struct {
	// Encoding is what Pub/Sub gets: binary or json. With none, bytes pass untouched although the defaults have a schema.
	Encoding SchemaEncoding `mapstructure:"encoding"`
	// Subject holds the versions that apply moves, and that frame messages born in Pub/Sub ({topic}-value).
	Subject string `mapstructure:"subject"`
	// Message is the full name of the subject's Protobuf message. Left out, it is the first in the file.
	Message string `mapstructure:"message"`
	// Framing is where a message born in Pub/Sub gets its schema's ID: prefix (the default) or header.
	Framing SchemaFraming `mapstructure:"framing"`
	// Tombstones is what becomes of a tombstone that the topic's Pub/Sub schema refuses: halt (the default), dead-letter or drop.
	Tombstones TombstonePolicy `mapstructure:"tombstones"`
	// Bind makes apply give the Pub/Sub topic a schema (true). False leaves the topic without one.
	Bind bool `mapstructure:"bind"`
	// FirstVersion is the subject's oldest version that apply moves to Pub/Sub, and that may frame a message born there.
	// Zero, the default, takes them all.
	FirstVersion int `mapstructure:"first_version"`
}

// Enabled reports whether the route has a schema.
func (s RouteSchema) Enabled() bool { return s.Encoding == Binary || s.Encoding == JSON }

// SchemaEncoding is the form of a value in Pub/Sub.
type SchemaEncoding string

// The encodings.
const (
	Binary     SchemaEncoding = "binary"
	JSON       SchemaEncoding = "json"
	noEncoding SchemaEncoding = "none"
)

// SchemaFraming is where a record names its schema.
type SchemaFraming string

// The framings.
const (
	framingPrefix SchemaFraming = "prefix"
	FramingHeader SchemaFraming = "header"
)

// TombstonePolicy is what becomes of a tombstone that a Pub/Sub schema refuses.
type TombstonePolicy string

// The policies.
const (
	TombstonesHalt       TombstonePolicy = "halt"
	TombstonesDeadLetter TombstonePolicy = "dead-letter"
	TombstonesDrop       TombstonePolicy = "drop"
)

const defaultSubject = placeholder + "-value"

// Subject is the registry's subject for the link's values.
func (l Link) Subject() string {
	return expand(cmp.Or(l.Route.Schema.Subject, defaultSubject), l.KafkaTopic)
}
