package auth

import (
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

func TestAPropertiesFileMayChangeThePasswordButNotWeakenTheConnection(t *testing.T) {
	t.Run("Kafka", func(t *testing.T) {
		const text = "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=PASSWORD\n" +
			"ssl.ca.location=ca.pem\n"
		open := func(path string) (Settings[config.Kafka], error) {
			return KafkaSettings(config.Kafka{Brokers: []string{"b:1"}, Security: config.Security{PropertiesFile: path}})
		}
		checkChanges(t, text, open, func(k config.Kafka) config.Secret { return k.SASL.Password },
			strings.TrimSuffix(text, "ssl.ca.location=ca.pem\n"),
			strings.Replace(text, "SASL_SSL", "SASL_PLAINTEXT", 1),
			text+"ssl.endpoint.identification.algorithm=\n")
	})
	t.Run("registry", func(t *testing.T) {
		const login, ca = "basic.auth.user.info=u:PASSWORD\n", "schema.registry.ssl.truststore.location=ca.pem\n"
		open := func(path string) (Settings[config.SchemaRegistry], error) {
			return RegistrySettings(config.SchemaRegistry{URL: "https://r", PropertiesFile: path})
		}
		checkChanges(t, login+ca, open, func(r config.SchemaRegistry) config.Secret { return r.Password },
			login, ca, login+ca+"schema.registry.ssl.endpoint.identification.algorithm=\n")
	})
}

// checkChanges wants a new password in text to count, and one in each of the weaker files not to.
func checkChanges[S any](t *testing.T, text string, open func(string) (Settings[S], error),
	password func(S) config.Secret, weaker ...string,
) {
	path := certtest.File(t, text)
	settings, err := open(path)
	rig.Must(t, err)
	watched, err := Watch(zap.NewNop(), settings, func(s S, _ ReadFile) (string, error) { return string(password(s)), nil })
	rig.Must(t, err)
	for _, changed := range weaker {
		certtest.Overwrite(t, path, strings.Replace(changed, "PASSWORD", "weak", 1))
		rig.Equal(t, "the password after\n"+changed, watched.Get(), "PASSWORD")
	}
	certtest.Overwrite(t, path, strings.Replace(text, "PASSWORD", "rotated", 1))
	rig.Equal(t, "the password", watched.Get(), "rotated")
}
