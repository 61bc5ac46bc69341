package config

import (
	"path/filepath"
	"strings"
	"testing"
)

const withRegistry = "schema_registry: {url: 'https://registry:8081'}\n"

func TestARouteInheritsCompletesOrDeclinesASchema(t *testing.T) {
	route := func(name, more string) string { return strings.ReplaceAll(ordersRoute, "orders", name) + more }
	text := withRoutes(route("aaa", ""), route("bbb", ", schema: {encoding: None}"), route("ccc", ", schema: {bind: false, subject: 'x-{topic}', message: .p.M}"))
	for _, name := range []string{"a", "b", "c"} {
		text = strings.Replace(text, "name: r,", "name: "+name+",", 1)
	}
	cfg := parsed(t, text+withRegistry+"defaults: {schema: {encoding: JSON, tombstones: Drop}}")
	for i, want := range []RouteSchema{
		{Encoding: JSON, Subject: "{topic}-value", Framing: framingPrefix, Tombstones: TombstonesDrop, Bind: true},
		{},
		{Encoding: JSON, Subject: "x-{topic}", Message: "p.M", Framing: framingPrefix, Tombstones: TombstonesDrop},
	} {
		if got := cfg.Routes[i].Schema; got != want {
			t.Errorf("route %d has %+v", i, got)
		}
	}
	if links := cfg.Links(nil); links[0].Subject() != "aaa-value" || links[2].Subject() != "x-ccc" {
		t.Errorf("subjects %s and %s", links[0].Subject(), links[2].Subject())
	}
	if parsed(t, withRoutes(ordersRoute)+withRegistry+"defaults: {schema: {encoding: json, bind: false}}").Routes[0].Schema.Bind {
		t.Error("bind: false was not inherited")
	}
}

func TestARegistrysLoginFollowsFromItsKeys(t *testing.T) {
	t.Setenv("TOPICFERRY_SCHEMA_REGISTRY_PASSWORD", "hunter2")
	cfg, err := loadText(t, withRoutes(ordersRoute)+"schema_registry: {url: 'https://r', username: u, ca_file: ca.pem}")
	if err != nil {
		t.Fatal(err)
	}
	if got := cfg.SchemaRegistry; got.Auth != RegistryBasic || got.Password != "hunter2" || !filepath.IsAbs(got.CAFile) {
		t.Errorf("got %+v", got)
	}
}

func TestSchemaMistakes(t *testing.T) {
	route := func(keys string) string { return withRoutes(ordersRoute+", schema: {"+keys+"}") + withRegistry }
	registry := func(keys string) string { return withRoutes(ordersRoute) + "schema_registry: {" + keys + "}" }
	expectErrors(t, []mistake{
		{"no registry", withRoutes(ordersRoute + ", schema: {encoding: json}"), 4, "routes[0].schema.encoding", "schema_registry.url"},
		{"no encoding", route("subject: s"), 4, "routes[0].schema.encoding", "binary or json"},
		{"a format for an encoding", route("encoding: avro"), 4, "routes[0].schema.encoding", "binary"},
		{"no dead letters", route("encoding: json, tombstones: dead-letter"), 4, "routes[0].schema.tombstones", "no dead-letter topic"},
		{"a file for a message", route("encoding: json, message: shop/order.proto"), 4, "routes[0].schema.message", "shop.Order"},
		{"a negative version", route("encoding: json, first_version: -1"), 4, "routes[0].schema.first_version", ""},
		{"no scheme", registry("url: 'registry:8081'"), 5, "schema_registry.url", "https://"},
		{"a second address without a scheme", registry("url: 'https://a,b:8081'"), 5, "schema_registry.url", "a comma between"},
		{"no password", registry("url: 'https://r', username: u"), 5, "schema_registry.password", "password_file"},
		{"two logins", registry("url: 'https://r', auth: google, token: t"), 5, "schema_registry.token", "one way"},
	})
	for _, address := range []string{"https://u:hunter2@r", "u:hunter2@r", "https://u:hunter2%@r", "https://u:1/hunter2@r", "https://r?token=hunter2"} {
		if _, err := Parse("f.yaml", []byte(registry("url: '"+address+"'"))); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", address, err)
		}
	}
}
