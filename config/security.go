package config

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Security holds the keys under kafka that secure the connection.
type Security struct {
	// PropertiesFile is a Kafka client's properties file. It takes the place of tls and sasl, and of brokers if those are left
	// out. See docs/reference/connections.md#clientproperties.
	PropertiesFile string `mapstructure:"properties_file"`
	TLS            TLS    `mapstructure:"tls"`
	SASL           SASL   `mapstructure:"sasl"`
}

// TLS encrypts connections to Kafka. Setting any of its keys turns it on. See docs/reference/connections.md#tls.
type TLS struct {
	// Enabled turns TLS on with the system's CAs, if no other key does.
	Enabled bool `mapstructure:"enabled"`
	// CA is PEM text of the CAs to trust, in place of the system's.
	CA string `mapstructure:"ca"`
	// CAFile holds those CAs instead, in PEM, DER, JKS or PKCS12.
	CAFile string `mapstructure:"ca_file"`
	// CAPassword opens a trust store. JKS needs none.
	CAPassword Secret `mapstructure:"ca_password"`
	// CAPasswordFile holds that password instead.
	CAPasswordFile string `mapstructure:"ca_password_file"`
	// Cert is the client's certificate chain in PEM.
	Cert string `mapstructure:"cert"`
	// CertFile holds that chain instead.
	CertFile string `mapstructure:"cert_file"`
	// Key is the client's private key in PEM, which may be encrypted.
	Key Secret `mapstructure:"key"`
	// KeyFile holds that key instead.
	KeyFile string `mapstructure:"key_file"`

	Keystore `mapstructure:",squash"`

	// ServerName is the name that every broker's certificate must bear, in place of the broker's address.
	ServerName string `mapstructure:"server_name"`
	// SkipHostnameCheck accepts a certificate for any name. It must still come from a trusted CA; that check cannot be turned
	// off.
	SkipHostnameCheck bool `mapstructure:"skip_hostname_check"`
}

// Keystore holds the keys that open a client's private key or key store, for Kafka and for the schema registry alike.
type Keystore struct {
	// KeyPassword decrypts a PEM or JKS key. Left out, it is the key store's password.
	KeyPassword Secret `mapstructure:"key_password"`
	// KeyPasswordFile holds that password instead.
	KeyPasswordFile string `mapstructure:"key_password_file"`
	// KeystoreFile holds the client's certificate and exactly one key, in JKS, PKCS12 or PEM.
	KeystoreFile string `mapstructure:"keystore_file"`
	// KeystorePassword opens the key store.
	KeystorePassword Secret `mapstructure:"keystore_password"`
	// KeystorePasswordFile holds that password instead.
	KeystorePasswordFile string `mapstructure:"keystore_password_file"`
}

// Mechanism is a way to log in to Kafka.
type Mechanism string

// The mechanisms. Google and AWS imply TLS.
const (
	MechanismPlain    Mechanism = "plain"
	MechanismSCRAM256 Mechanism = "scram-sha-256"
	MechanismSCRAM512 Mechanism = "scram-sha-512"
	MechanismOAuth    Mechanism = "oauthbearer"
	MechanismGoogle   Mechanism = "google"
	MechanismAWS      Mechanism = "aws-msk-iam"
)

// SASL says how to log in to Kafka. See docs/reference/connections.md#sasl.
type SASL struct {
	// Mechanism is required with any other key here. Both google and aws-msk-iam turn TLS on.
	Mechanism Mechanism `mapstructure:"mechanism"`
	// Username is the user, for plain and the two SCRAM mechanisms.
	Username string `mapstructure:"username"`
	// Password is that user's password.
	Password Secret `mapstructure:"password"`
	// PasswordFile holds the password instead.
	PasswordFile string      `mapstructure:"password_file"`
	OAuth        OAuth       `mapstructure:"oauth"`
	Google       GoogleLogin `mapstructure:"google"`
	AWS          AWSLogin    `mapstructure:"aws"`
}

// OAuth gets tokens by the client credentials grant, or from a file.
type OAuth struct {
	OAuthClient `mapstructure:",squash"`

	// CAPasswordFile holds that password instead.
	CAPasswordFile string `mapstructure:"ca_password_file"`
	// TokenFile holds a token that something else keeps fresh, in place of all the above.
	TokenFile string `mapstructure:"token_file"`
	// Extensions lists SASL extensions, which go to the broker with the token.
	Extensions []Extension `mapstructure:"extensions"`
}

// OAuthClient is a client of the client credentials grant, for Kafka and for the schema registry alike.
type OAuthClient struct {
	// TokenURL is the identity provider's token endpoint. Redirects are not followed.
	TokenURL string `mapstructure:"token_url"`
	// ClientID is the client that the bridge logs in as.
	ClientID string `mapstructure:"client_id"`
	// ClientSecret is that client's secret.
	ClientSecret Secret `mapstructure:"client_secret"`
	// ClientSecretFile holds the secret instead.
	ClientSecretFile string `mapstructure:"client_secret_file"`
	// Scope lists the scopes to ask for, separated by spaces.
	Scope string `mapstructure:"scope"`
	// Audience is the audience to ask for, if the provider wants one.
	Audience string `mapstructure:"audience"`
	// CAFile vouches for the token endpoint, in place of the system's CAs.
	CAFile string `mapstructure:"ca_file"`
	// CAPassword opens a trust store.
	CAPassword Secret `mapstructure:"ca_password"`
}

// Extension is a SASL extension that goes to the broker with an OAuth token.
type Extension struct {
	// Name has letters only, and is not auth.
	Name string `mapstructure:"name"`
	// Value is printable ASCII.
	Value string `mapstructure:"value"`
}

// GoogleLogin says who the bridge is to Managed Service for Apache Kafka. It takes nothing from the keys under pubsub.
type GoogleLogin struct {
	Identity `mapstructure:",squash"`
	// Principal is the account's email address, for credentials that do not hold it.
	Principal string `mapstructure:"principal"`
}

// AWSLogin says who the bridge is to MSK. With no key set, that is up to the AWS SDK's default chain.
type AWSLogin struct {
	// Profile is a profile of the shared config and credentials files.
	Profile string `mapstructure:"profile"`
	// RoleARN is a role to assume with those credentials.
	RoleARN string `mapstructure:"role_arn"`
	// RoleSessionName names the role's session. Left out, it is topicferry.
	RoleSessionName string `mapstructure:"role_session_name"`
	// ExternalID is the external ID that the role asks for.
	ExternalID string `mapstructure:"external_id"`
	// STSRegion is where to assume the role. Left out, it is the SDK's region, or else the global endpoint.
	STSRegion string `mapstructure:"sts_region"`
}

// Identity holds the keys that say who the bridge is to Google. With neither, it uses Application Default Credentials.
type Identity struct {
	// CredentialsFile is a service account key, a workload identity federation file or another of Google's credential files.
	// Without it, Application Default Credentials apply.
	CredentialsFile string `mapstructure:"credentials_file"`
	// ImpersonateServiceAccount is the email address of an account to act as. The credentials need
	// roles/iam.serviceAccountTokenCreator on it.
	ImpersonateServiceAccount string `mapstructure:"impersonate_service_account"`
}

// Encrypted reports whether connections to Kafka use TLS.
func (s *Security) Encrypted() bool {
	return s.TLS != (TLS{}) || s.SASL.Mechanism == MechanismGoogle || s.SASL.Mechanism == MechanismAWS
}

// IsEventHubs reports whether the brokers are those of Azure Event Hubs, which takes less than Kafka does.
func (k *Kafka) IsEventHubs() bool {
	return slices.ContainsFunc(k.Brokers, func(broker string) bool { return strings.Contains(broker, ".servicebus.") })
}

// A Secret hides from printing, logging and marshalling. Convert it to a string to use it.
type Secret string

// String returns a mask, or nothing if the secret is empty.
func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[hidden]"
}

// Format writes the mask, whatever the verb.
func (s Secret) Format(state fmt.State, _ rune) {
	_, _ = io.WriteString(state, s.String())
}

// MarshalText returns the mask.
func (s Secret) MarshalText() ([]byte, error) {
	return []byte(s.String()), nil
}
