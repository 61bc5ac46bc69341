package connect

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/config/clientprops"
	"github.com/topicferry/topicferry/internal/ui/yamlpage"
)

// A connector is a document, with the route that is being made from it.
type connector struct {
	*document
	*importRun
	name string
	// direction is empty for a connector that is not Google's.
	direction config.Direction
	route     string
	settings  []setting
	// defaulted holds the keys of the connection that it leaves to a default.
	defaulted []string
}

// A setting is a key of a route, with its value and any remark as YAML.
type setting struct {
	key, value string
	from       *property
}

func (c *connector) translate() {
	const stays = "such connectors are to stay on Connect"
	class := c.get(classKey)
	class.checkClass()
	switch {
	case class.isClass("CloudPubSubSink", "Connector"):
		c.direction = config.ToPubSub
		c.set("direction", string(c.direction), class, "")
		c.translateSink()
	case class.isClass("CloudPubSubSource", "Connector"):
		c.direction = config.ToKafka
		c.set("direction", string(c.direction), class, "")
		c.translateSource()
	case class.isClass("PubSubLiteSink", "Connector"), class.isClass("PubSubLiteSource", "Connector"):
		class.refuseUnless("is a connector for Pub/Sub Lite, which the bridge does not speak (see topicferry import lite)", stays)
		return
	default:
		class.refuseUnless("is neither Google's CloudPubSubSinkConnector nor its CloudPubSubSourceConnector", stays)
		return
	}
	c.set("pubsub.keep_settings", "true", nil, "apply leaves what exists as it is")
	c.refuseTransforms()
	c.translateErrors()
	c.translateBrokers()
	c.translateKafkaClient()
	c.translateEndpoint()
	c.translateCredentials()
}

// set gives the route a value that is already YAML.
func (c *connector) set(key, value string, from *property, remark string) {
	from.translate(key + ": " + value)
	if remark != "" {
		value += yamlpage.Remark(remark)
	}
	c.settings = append(c.settings, setting{key, value, from})
}

// setText gives the route a property's value, if it is set.
func (c *connector) setText(key string, from *property) {
	if text := from.text(); text != "" {
		c.set(key, yamlpage.Text(text), from, "")
	}
}

// setFlow carries over a limit on what is unconfirmed. Java's largest number stands for none.
func (c *connector) setFlow(key, unit string, from *property) {
	switch limit := from.count(); {
	case limit >= math.MaxInt32:
		from.drop("is as good as no limit, and memory_budget bounds what the bridge holds")
	case limit > 0:
		c.set(key, fmt.Sprint(limit, unit), from, "was for each task, and is for each replica")
	}
}

func (c *connector) require(key, cure string) *property {
	p := c.get(key)
	if p == nil {
		c.standIn(key).refuse("is missing", cure)
	}
	return p
}

var pubSubID = regexp.MustCompile(`^[\w.~+%-]*$`)

// setResource names the connector's topic or subscription, in full if it is not in the config's project.
func (c *connector) setResource(key, collection string, id *property) {
	project := c.get("cps.project")
	if project != nil && clientprops.HasPlaceholder(project.value) && c.options.Connection.Project != "" {
		project.drop("a flag or a variable gives pubsub.project")
		project = nil
	}
	c.shared.Project = cmp.Or(c.shared.Project, project.text())
	if project == nil && c.options.Connection.Project == "" {
		c.standIn("cps.project").refuse("is missing", "add it, or pass --project")
	}
	name := id.text()
	if !pubSubID.MatchString(name) {
		id.refuse("is not a short ID", "write just the ID, with no quotes and no comment on the line")
	}
	if project == nil || project.text() == c.shared.Project {
		project.translate("pubsub.project")
	} else {
		name = "projects/" + project.text() + "/" + collection + "/" + name
		project.translate("the full name in " + key)
	}
	c.set(key, yamlpage.Text(name), id, "")
}

func (c *connector) refuseTransforms() {
	for _, key := range []string{"transforms", "predicates"} {
		list := c.get(key)
		list.refuseUnless("the bridge runs no "+key, "producers or consumers have taken that work over")
		var aliases []string
		if list != nil {
			aliases = config.SplitList(list.value)
		}
		for _, p := range c.under(key + ".") {
			alias, _, _ := strings.Cut(strings.TrimPrefix(p.Property, key+"."), ".")
			if slices.Contains(aliases, alias) {
				p.decide(list.Outcome, "belongs to "+key, "")
			}
			p.drop("has no effect, as " + key + " does not list it")
		}
	}
}

func (c *connector) translateErrors() {
	tolerance, deadLetters := c.get("errors.tolerance"), c.get("errors.deadletterqueue.topic.name")
	switch {
	case tolerance.word("none", "all") == "none":
		const halts = "as the connector never passed over a bad record, the route halts its partition or key at one"
		tolerance.drop(halts)
		deadLetters.warn("is left out: "+halts, "to go on instead, set dead_letter.kafka_topic on the route")
	case deadLetters == nil:
		tolerance.warn("the bridge drops nothing: a record that is refused halts its partition or key", "set dead_letter.kafka_topic on the route")
	default:
		c.setText("dead_letter.kafka_topic", deadLetters)
		tolerance.translate("dead_letter")
		deadLetters.warn("becomes dead_letter.kafka_topic, whose letters have ferry_ headers in place of __connect.errors ones", "check whatever reads that topic")
	}
}

var notInRouteNames = regexp.MustCompile(`^[.-]+|[^\pL\pN_.-]+`)

func (im *importRun) nameRoutes() {
	taken := map[string]bool{}
	for _, c := range im.routed {
		base := fmt.Sprintf("%.200s", cmp.Or(notInRouteNames.ReplaceAllString(c.name, "_"), "connector"))
		c.route = base
		for n := 2; taken[c.route]; n++ {
			c.route = fmt.Sprintf("%s-%d", base, n)
		}
		taken[c.route] = true
		c.get("name").translate("name: " + c.route)
	}
}
