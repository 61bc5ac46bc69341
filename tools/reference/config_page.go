package reference

import (
	"reflect"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
)

const configIntroduction = `
[Routes and the config file](routes.md) has the syntax of each kind of value, templates, variables and editor support.
A key with no default is off, empty or zero, unless its row says otherwise.
`

// ConfigPage is the page of every key.
func (k *Key) ConfigPage() string {
	var page strings.Builder
	page.WriteString("# Config reference\n" + generatedNote("the config package") + configIntroduction)

	page.WriteString("\n## Top level\n" + keysHead)
	for _, key := range k.keys {
		if len(key.keys) == 0 {
			page.WriteString(key.row(0))
		} else {
			page.WriteString(row("["+code(key.name)+"](#"+key.name+")", string(key.kind), "", markdown(key.firstSentence())))
		}
	}
	var shared *Key
	for _, section := range k.keys {
		if len(section.keys) == 0 {
			continue
		}
		page.WriteString("\n## " + section.name + "\n" + paragraph(markdown(section.sentence())) + keysHead)
		for _, key := range section.below() {
			if !key.isShared() {
				page.WriteString(key.row(1))
			}
			if key.hasShared() {
				shared = key
			}
		}
	}
	page.WriteString("\n## Subscription settings\n" + paragraph(
		"These go beside a consumer's `subscription`, or the `name` of a subscription under `topics`. "+
			"With none of `push`, `bigquery` and `cloud_storage`, the subscription is pulled. It can have only one of them.") + keysHead)
	for _, key := range shared.below() {
		if key.isShared() {
			page.WriteString(key.row(len(shared.path)))
		}
	}
	return page.String()
}

var keysHead = tableHead("Key", "Takes", "Default", "Meaning")

// row leaves out as many of the key's sections as its table's heading implies.
func (k *Key) row(implied int) string {
	takes, meaning := string(k.kind), markdown(k.sentence())
	if k.kind == kindKeyword {
		last := len(k.choices) - 1
		takes = code(strings.Join(k.choices, "`, `"))
		meaning = markdown(strings.Replace(k.sentence(), ": "+strings.Join(k.choices[:last], ", ")+" or "+k.choices[last]+".", ".", 1))
	}
	if k.hasShared() {
		meaning += " Each takes [subscription settings](#subscription-settings)."
	}
	return row(code(dotted(k.path[implied:])), takes, code(k.fallback), meaning)
}

func (k *Key) firstSentence() string {
	first, _, _ := strings.Cut(k.sentence()+" ", ". ")
	return first + "."
}

// isShared reports a subscription's setting. Those occur in two places, and have one table.
func (k *Key) isShared() bool {
	return slices.ContainsFunc(k.path, func(step *Key) bool { return step.owner == reflect.TypeFor[config.SubscriptionSettings]() })
}

func (k *Key) hasShared() bool {
	return !k.isShared() && slices.ContainsFunc(k.keys, (*Key).isShared)
}
