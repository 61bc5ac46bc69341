package reference

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/topicferry/topicferry/tools/reference/editor"
)

var loadEditor = sync.OnceValues(func() (*editor.Editor, error) { return editor.Open(schemaPath) })

// marks returns what an editor with the stored schema would mark in a file.
func marks(t *testing.T, text string) error {
	t.Helper()
	e, err := loadEditor()
	if err != nil {
		t.Fatal(err)
	}
	return e.Check(text)
}

func TestTheSchemaRefusesEveryMistypedKey(t *testing.T) {
	for _, key := range keys(t).below() {
		if err := marks(t, key.fileWith(key.name+": null")); err != nil {
			t.Errorf("%s: %v", key.dotted(), err)
		}
		if err := marks(t, key.fileWith(key.name+"x: null")); err == nil || !strings.Contains(err.Error(), key.name+"x") {
			t.Errorf("%sx: got %v", key.dotted(), err)
		}
	}
	for text, sound := range map[string]bool{
		"defaults: {kafka: {start: latest}}":            true,
		"defaults: {kafka: {begin: latest}}":            false,
		"x-common: &c {lanes: 4}\nroutes: [{<<: *c}]":   true,
		"x-common: &c {lanez: 4}\nroutes: [{<<: *c}]":   false,
		"defaults: {pubsub: {topic: {topic}}}":          true,
		"routes: {name: orders}":                        false,
		"kafka: [broker-1:9092]":                        false,
		"defaults: {pubsub: {topic: {topic: orders}} }": false,
	} {
		if err := marks(t, text); (err == nil) != sound {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestTheSchemaAndTheLoaderAgreeOnSpellings(t *testing.T) {
	spellings := []string{
		"30s", "30 S", "1m30s", "1m 30s", "1.5h", "250ms", "7d", "7D", "1d12h", "30 seconds", "-5s",
		"64MiB", "64 mib", "1.5GB", "512Mi", "100B", "64M", "1TB",
		"0", "'0'", "1", "45", "'45'", "'1_000'", "-1", "0.25", "'0.25'",
		"true", "False", "'TRUE'", "yes", "Off", "maybe",
		"'a,b'", "[a, 7]", "{a: b}", "null",
	}
	// One key of each kind that has no rule beyond its kind's, or whose rule has other words.
	tried := map[kind]string{
		kindText: "routes[].kafka.key_attribute", kindList: "routes[].kafka.topics", kindSwitch: "http.pprof", kindSize: "memory_budget",
		kindCount: "pubsub.project_number", kindNumber: "tracing.sample_ratio", kindDuration: "drain_timeout",
	}
	otherRules := []string{"must be more than 0", "is not a share", "Kafka allows"}
	all := keys(t).below()
	for kind, name := range tried {
		key := all[slices.IndexFunc(all, func(k *Key) bool { return k.dotted() == name && k.kind == kind })]
		for _, spelling := range spellings {
			setting := key.name + ": " + spelling
			loads := true
			for _, problem := range key.problemsWith(setting) {
				loads = loads && slices.ContainsFunc(otherRules, func(rule string) bool { return strings.Contains(problem.Message, rule) })
			}
			if err := marks(t, key.fileWith(setting)); loads != (err == nil) {
				t.Errorf("%s: the loader takes it: %v, and the schema says %v", setting, loads, err)
			}
		}
	}
}

func TestTheSchemaTakesKeywordsAsTheLoaderDoes(t *testing.T) {
	found := 0
	for _, key := range keys(t).below() {
		for _, choice := range key.choices {
			found++
			for spelling, sound := range map[string]bool{
				choice: true, strings.ToUpper(choice): true, strings.NewReplacer("-", "_", "_", "").Replace(choice): true, choice + "x": false,
			} {
				if err := marks(t, key.fileWith(key.name+": "+spelling)); (err == nil) != sound {
					t.Errorf("%s: %s: got %v", key.dotted(), spelling, err)
				}
			}
		}
	}
	if found < 50 {
		t.Errorf("only %d keywords were found", found)
	}
}
