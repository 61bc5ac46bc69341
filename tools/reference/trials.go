package reference

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/topicferry/topicferry/config"
)

// Every name in a trial file holds the word "given", which tells it, and what is made from it, from a default.
const trialHead = `
kafka: {brokers: [given:9092]}
pubsub: {project: given}
topics: [{name: given, subscriptions: [{name: given-1, %[1]s}]}]
routes:
  - {name: given, direction: to-pubsub, kafka: {topic: given}, pubsub: {topic: given}, %[2]s
     consumers: [{group: given, subscription: given-2, %[1]s}]}
`

// trials are loaded files that write as little as they can.
type trials struct {
	bare *config.Config
	// optional turns on the sections whose keys have defaults only then.
	optional *config.Config
}

func loadTrials() (trials, error) {
	bare, bareErr := config.Parse("bare trial", fmt.Appendf(nil, trialHead, "", ""))
	optional, optionalErr := config.Parse("optional trial", fmt.Appendf(nil, trialHead+"schema_registry: {url: 'https://given'}",
		"cloud_storage: {bucket: given}, dead_letter: {pubsub_topic: given-dead}", "schema: {encoding: binary},"))
	return trials{bare, optional}, errors.Join(bareErr, optionalErr)
}

// valueIn is the key's value as it would be typed, in the first item of any list. It is empty for a zero value.
func (k *Key) valueIn(cfg *config.Config) string {
	value := reflect.ValueOf(*cfg)
	for _, step := range k.path {
		value = value.FieldByIndex(step.index)
		if value.IsZero() {
			return ""
		} else if step.kind == kindSections {
			value = value.Index(0)
		}
	}
	value = reflect.Indirect(value)
	switch k.kind {
	case kindDuration:
		return idleUnits.ReplaceAllString(time.Duration(value.Int()).String(), "$1")
	case kindSize:
		return fmt.Sprintf("%dB", value.Int())
	}
	if text := fmt.Sprint(value); !strings.Contains(text, "given") && k.dotted() != "routes[].direction" {
		return text
	}
	return ""
}

var (
	idleUnits = regexp.MustCompile(`([hm])(0m)?0s$`)
	// A comment states a default as "(45s)" or "murmur2 (the default)", and may go on: "(30s; 10s to 600s)".
	statedDefault = regexp.MustCompile(`(?: \(([^ ;()]+)|([\w-]+) \(the default)(?:[;,] ([^()]+))?\)`)
	literal       = regexp.MustCompile(`^(\d|true$|false$)`)
)

// findDefault takes the default from the loader. If the comment states one too, the two must agree.
func (k *Key) findDefault(t trials) error {
	if k.holdsKeys() {
		return nil
	}
	k.fallback = k.valueIn(t.bare)
	loaded := cmp.Or(k.fallback, k.valueIn(t.optional))
	for _, match := range statedDefault.FindAllStringSubmatch(k.meaning, -1) {
		stated, word, remark := match[1]+match[2], match[2], match[3]
		switch {
		case stated == loaded || loaded == "" && (stated == "false" || stated == "none"):
			if remark != "" {
				word += " (" + remark + ")"
			}
			k.fallback, k.meaning = loaded, strings.Replace(k.meaning, match[0], word, 1)
			return nil
		case loaded != "" && (literal.MatchString(stated) || k.hasChoice(stated)):
			return fmt.Errorf("%s: the comment says that the default is %s, but it is %s", k.dotted(), stated, loaded)
		}
	}
	return nil
}

func (k *Key) hasChoice(word string) bool { return slices.Contains(k.choices, word) }

// findChoices gives a text key a value that is no keyword, and reads what the loader offers instead.
func (k *Key) findChoices() error {
	if k.kind != kindText {
		return nil
	}
	// Some sections are checked only with their first key, such as a bucket, or not at all with it.
	settings := []string{k.name + ": '?'"}
	if len(k.path) > 1 {
		if first := k.path[len(k.path)-2].keys[0]; first != k {
			settings = append(settings, fmt.Sprintf("%s, %s: %s", settings[0], first.name, first.someValue()))
		}
	}
	for _, setting := range settings {
		for _, problem := range k.problemsWith(setting) {
			if _, choices, ok := strings.Cut(problem.Cure, "use one of "); ok {
				k.kind, k.choices = kindKeyword, strings.Split(choices, ", ")
				return nil
			}
		}
	}
	if k.typ != reflect.TypeFor[string]() {
		return fmt.Errorf("%s: the type %s suggests keywords, but the loader offers none for a wrong value", k.dotted(), k.typ)
	}
	return nil
}

func (k *Key) someValue() string {
	if k.kind == kindKeyword {
		return k.choices[0]
	}
	return "given"
}

// fileWith is a file that has only these settings, in the section that holds k.
func (k *Key) fileWith(settings string) string {
	text := "{" + settings + "}"
	for _, step := range slices.Backward(k.path[:len(k.path)-1]) {
		if step.kind == kindSections {
			text = "[" + text + "]"
		}
		text = "{" + step.name + ": " + text + "}"
	}
	return text
}

// problemsWith returns the errors that the loader finds at k in such a file.
func (k *Key) problemsWith(settings string) (found []config.Diagnostic) {
	_, err := config.Parse("trial", []byte(k.fileWith(settings)))
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		for _, problem := range invalid.Problems {
			if problem.Severity == config.SeverityError && problem.Key == strings.ReplaceAll(k.dotted(), "[]", "[0]") {
				found = append(found, problem)
			}
		}
	}
	return found
}
