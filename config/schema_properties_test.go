package config

import (
	"os"
	"testing"
)

func TestRegistryLoginMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	const file, address = "properties_file: c.properties", "schema.registry.url=https://r\n"
	for _, c := range []struct{ keys, properties, want string }{
		{"url: 'https://r', cert_file: a", "", "schema_registry.key_file: is missing"},
		{"url: 'https://r', oauth: {token_url: 'https://sso', client_id: a}", "", "TOPICFERRY_SCHEMA_REGISTRY_OAUTH_CLIENT_SECRET"},
		{"url: 'https://r', identity_pool: pool-1", "", "schema_registry.identity_pool: does not go with auth: none"},
		{"url: 'https://r,https://a:hunter2@s'", "", "holds a user name or password"},
		{file + ", token: hunter2", address, "cannot be combined"},
		{file, "url=https://other", "schema.registry.url is missing"},
		{file, "schema.registry.url='https://a:hunter2@r'", "c.properties:1: error: schema.registry.url: is not"},
		{file, address + "basic.auth.user.info=hunter2", "c.properties:2: error: basic.auth.user.info: the user name or password is missing"},
		{file, address + "basic.auth.credentials.source=URL", "the user name or password is missing"},
		{file, address + "bearer.auth.token=hunter2", "bearer.auth.token: is not supported, or not with"},
		{file, address + "bearer.auth.credentials.source=OAUTHBEARER", "the token URL is missing"},
		{file, address + "bearer.auth.credentials.source=CUSTOM", "no custom provider"},
		{file, address + "schema.registry.ssl.engine.factory.class=a.B", "c.properties:2: error: schema.registry.ssl.engine.factory.class"},
	} {
		if err := os.WriteFile("c.properties", []byte(c.properties), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Parse("ferry.yaml", []byte("kafka: {brokers: [a:1]}\npubsub: {project: p}\nschema_registry: {"+c.keys+"}"))
		requireOneSecurityError(t, err, c.want)
	}
}
