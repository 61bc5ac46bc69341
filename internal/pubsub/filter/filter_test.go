package filter

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/sandbox/seeded"
)

func init() { seeded.Rapid(1000) }

func TestMatching(t *testing.T) {
	attributes := map[string]string{"name": "com", "kafka.topic": "orders", "my-key": "", "AND": "みんな"}
	for expression, want := range map[string]bool{
		``:                                        true,
		`attributes:name`:                         true,
		`attributes:my-key`:                       true,
		`attributes:Name`:                         false,
		`NOT attributes:name`:                     false,
		`-attributes:absent`:                      true,
		`attributes.name="com"`:                   true,
		`attributes.name != "com"`:                false,
		`attributes.absent != "com"`:              true,
		`attributes.absent = ""`:                  false,
		`attributes."kafka.topic" = "orders"`:     true,
		`attributes."AND" = "\u307F\u3093\u306A"`: true,
		`hasPrefix(attributes.name, "co")`:        true,
		`hasPrefix(attributes.absent, "")`:        false,
		`NOT attributes:name OR attributes:name`:  true,
		"attributes:name\nAND attributes:my-key AND attributes:absent":      false,
		`attributes:name AND NOT (attributes:absent OR attributes.name="")`: true,
	} {
		passes, err := Parse(expression)
		if err != nil {
			t.Errorf("%s: %v", expression, err)
		} else if got := passes(attributes); got != want {
			t.Errorf("%s is %v", expression, got)
		}
	}
}

func TestMistakesAreLocated(t *testing.T) {
	for expression, says := range map[string]string{
		` `:                                             "found the end",
		`attributes.size = 3`:                           "character 19, expected a value in double quotes",
		`attributes.a == "b"`:                           "write one =",
		`attributes.a = 'b'`:                            "double quotes",
		`attributes.kafka.topic = "a"`:                  `attributes."kafka.topic"`,
		`attributes:a and attributes:b`:                 "in capitals",
		`"com" = attributes.name`:                       "character 1,",
		`data = "a"`:                                    `found "data"`,
		`attributes.é = "a`:                             "character 16 has no end",
		`attributes.a = "\q"`:                           "bad escape",
		`(attributes:a`:                                 "close the parenthesis",
		`attributes:`:                                   "an attribute's key",
		`hasPrefix(attributes.a)`:                       "write hasPrefix",
		`attributes:a "AND" attributes:b`:               "AND, OR or the end",
		"attributes:" + strings.Repeat("a", 246):        "257 bytes",
		`attributes:a AND attributes:b OR attributes:c`: "put parentheses",
	} {
		_, err := Parse(expression)
		if !problem.Is(err, problem.Invalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", expression, err, says)
		}
	}
}

func TestAnyQuotedTextMatchesItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, value := rapid.StringN(1, 8, -1).Draw(t, "key"), rapid.StringN(0, 8, -1).Draw(t, "value")
		passes, err := Parse("attributes." + strconv.Quote(key) + " = " + strconv.Quote(value))
		if err != nil || !passes(map[string]string{key: value}) || passes(map[string]string{key: value + "x"}) {
			t.Fatalf("wrong, or %v", err)
		}
	})
}

func TestAnyJumbleGivesAFilterOrAnError(t *testing.T) {
	pieces := []string{"attributes", ":", ".", "a", `"`, `\`, "(", ")", " ", "AND", "OR", "NOT", "-", "=", "!", "hasPrefix", ",", "\xff"}
	rapid.Check(t, func(t *rapid.T) {
		passes, err := Parse(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 20).Draw(t, "pieces"), ""))
		if (passes == nil) == (err == nil) {
			t.Fatalf("got both or neither: %v", err)
		}
	})
}
