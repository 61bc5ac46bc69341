package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/handoff"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/provision"
	"github.com/topicferry/topicferry/internal/store/state"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/mapping"
	"github.com/topicferry/topicferry/mapping/iam"
)

// A handoffPage is for people who have never seen topicferry.
type handoffPage struct {
	markdown
	*handoff.Sheet
}

func handoffText(sheet *handoff.Sheet) string {
	p := &handoffPage{Sheet: sheet}
	if sheet.Group != "" {
		p.block("# Moving the consumer group %s to Pub/Sub", mdCode(sheet.Group))
		p.block("A bridge, topicferry, copies Kafka's records to Pub/Sub. At the *cutover* your Kafka consumers stop, and a\nPub/Sub subscription goes on where they left off.")
	} else {
		p.block("# Moving the producers of %s to Pub/Sub", mdCode(sheet.KafkaTopic))
		p.block("A bridge, topicferry, copies records between Kafka and Pub/Sub. On the day your Kafka producer stops, and a\nPub/Sub publisher takes its place.")
	}
	if sheet.Group == "" || slices.ContainsFunc(sheet.Subscriptions, func(sub handoff.Subscription) bool { return sub.Settings.UsesLibrary() }) {
		p.block("topicferry's `docs/guide/applications.md` shows the code before and after, with its libraries for Go, Java and Python.")
	}
	p.problems()
	for _, sub := range sheet.Subscriptions {
		p.subscription(sub)
	}
	for _, topic := range sheet.Topics {
		p.topic(topic)
	}
	p.steps("On the day", "Whoever runs the bridge runs the `topicferry` commands.", sheet.Steps)
	p.steps("The way back", "", sheet.WayBack)
	return p.String()
}

func (p *handoffPage) item(label, format string, args ...any) {
	p.line("- **%s:** %s", label, fmt.Sprintf(format, args...))
}

// list starts one under a heading.
func (p *handoffPage) list(format string, args ...any) {
	p.block(format, args...)
	p.line("")
}

func (p *handoffPage) problems() {
	if len(p.Problems) == 0 {
		return
	}
	p.list("## Read this first")
	for _, kind := range []struct {
		severity provision.Severity
		label    string
	}{{provision.Conflict, "Must be mended"}, {provision.Unknown, "Not known"}, {provision.Warning, "Note"}} {
		for _, found := range p.Problems {
			if found.Severity == kind.severity {
				p.item(kind.label, "%s: %s.", mdCode(found.Resource), mdText(strings.TrimSuffix(found.Message, ".")))
				p.line("  What to do: %s.", mdText(strings.TrimSuffix(found.Cure, ".")))
			}
		}
	}
}

func (p *handoffPage) steps(heading, lead string, steps []handoff.Step) {
	if len(steps) == 0 {
		return
	}
	p.block("## %s", heading)
	if lead != "" && slices.ContainsFunc(steps, func(step handoff.Step) bool { return step.Command != "" }) {
		p.block("%s", lead)
	}
	for i, step := range steps {
		number := fmt.Sprintf("%d. ", i+1)
		if i == 0 || steps[i-1].Command != "" {
			p.line("")
		}
		p.line("%s%s", number, mdText(step.Text))
		if step.Command != "" {
			p.shell(strings.Repeat(" ", len(number)), step.Command)
		}
	}
}

var phaseMeanings = map[state.Phase]string{
	state.OnKafka:        "the group still reads Kafka",
	state.CuttingOver:    "a cutover has begun and not finished",
	state.OnPubSub:       "the group is cut over",
	state.RollingBack:    "a rollback has begun and not finished",
	handoff.UnknownPhase: "see above",
}

func (p *handoffPage) subscription(sub handoff.Subscription) {
	p.list("## Subscription %s", mdCode(sub.Name))
	p.item("Phase", "%s (%s)", mdCode(string(sub.Phase)), phaseMeanings[sub.Phase])
	p.item("Topic", "%s", nameOrUnknown(sub.Topic))
	p.item("Endpoint", "%s", p.endpoint())
	// Merged topics of one route are told once.
	for _, alike := range lists.Group(sub.Sources, func(s handoff.Source) string { return s.Route }) {
		names := lists.Map(alike, func(s handoff.Source) string { return mdCode(s.KafkaTopic) })
		p.item("Takes the place of", "%s in Kafka", strings.Join(names, ", "))
		p.item("Ordering key", "%s", orderingText(alike[0], len(alike) > 1))
		p.encoding(alike[0], sub.Settings.DataOnly)
	}
	p.delivery(sub.Settings)
	switch sub.Settings.Type {
	case handoff.Push:
		p.item("Rights", "the endpoint needs no Pub/Sub role. It must admit Pub/Sub's requests, and should check their token if they have a `service_account`")
	case handoff.Export:
		p.item("Rights", "Pub/Sub must be able to write to the destination. `topicferry plan` prints the grants")
	default:
		p.rights(sub.Rights, "The subscriber", iam.Subscriber)
	}
	if sub.Settings.UsesLibrary() {
		p.subscriberValues(sub)
		return
	}
	p.block("### Repeats")
	p.block("%s, so **repeats reach the destination**.", either(sub.Settings.Unwrapped, "The libraries cannot read an unwrapped push reliably", "No library stands in between"))
	if sub.Repeats != nil && sub.Repeats.AtMost > 0 {
		p.line("Up to %s that the group had handled in Kafka may come again.", units.Count(sub.Repeats.AtMost, "record"))
	}
}

func (p *handoffPage) subscriberValues(sub handoff.Subscription) {
	p.block("### Values for the library")
	commands := []string{export("FERRY_SUBSCRIPTION", &sub.Name), export("FERRY_ROUTE", sub.Library.Route), export("FERRY_CONSUMED", sub.Library.Consumed)}
	p.shell("", commands...)
	p.missingRoute(sub.Library.Route)
	switch repeats := sub.Repeats; {
	case repeats == nil:
		p.block("`FERRY_CONSUMED` lets the library drop what the group had handled in Kafka. **Take a new sheet after the cutover** to get it.")
	case repeats.AtMost == 0:
		p.block("The cutover counted no record that the group had handled in Kafka and that may come again. Set `FERRY_CONSUMED` all the\nsame, since Pub/Sub may redeliver.")
	case repeats.Uncovered == 0:
		p.block("Up to %s that the group had handled in Kafka may come again. With `FERRY_CONSUMED`, the library drops them all.", units.Count(repeats.AtMost, "record"))
	default:
		p.block("Up to %s that the group had handled in Kafka may come again. With `FERRY_CONSUMED` the library drops what it\ncan, but **up to %s may still reach your handler**.",
			units.Count(repeats.AtMost, "record"), units.Number(repeats.Uncovered))
	}
}

func (p *handoffPage) delivery(s handoff.Settings) {
	if s.FromConfig {
		p.list("### Delivery, as configured")
	} else {
		p.list("### Delivery")
	}
	when := func(setting string) string {
		return either(slices.Contains(s.AtCutover, setting), ", from the cutover on", "")
	}
	p.item("Type", "%s%s", either(s.Type == handoff.Pull, s.Delivery, mdCode(s.Delivery)), when(handoff.DeliverySetting))
	p.item("Ordered", "%s", either(s.Ordered, "yes"+either(s.Type == handoff.Pull, ". Handle the messages of one ordering key one after another", ""), "no"))
	p.item("Filter", "%s", either(s.Filter != "", mdCode(s.Filter), "none"))
	p.item("Exactly-once", "%s", either(s.ExactlyOnce, "on. A record that was published twice still comes twice", "off, so any message may come twice"))
	if s.Type != handoff.Export {
		p.item("Ack deadline", "%s. %s only after its work is done", s.AckDeadline, either(s.Type == handoff.Push, "Answer a request with success", "Acknowledge a message"))
	}
	p.item("Retry", "a failed message comes again %s%s", either(s.MaxBackoff != "", "after "+s.InitialBackoff+" to "+s.MaxBackoff, "at once"),
		either(s.Ordered, ", and so do the later ones of its ordering key", ""))
	if s.DeadLetterTopic != "" {
		p.item("Dead letters", "to %s after %s%s%s", mdCode(s.DeadLetterTopic), units.Count(int(s.MaxAttempts), "attempt"), when(handoff.DeadLetterSetting),
			either(s.Ordered, ". A message that keeps failing can take along those that wait behind it", ""))
	} else {
		p.item("Dead letters", "none. A message that keeps failing is retried until its retention ends")
	}
	p.item("Retention", "%s, after which an unacknowledged message may be lost", s.Retention)
}

func (p *handoffPage) topic(t handoff.Topic) {
	p.list("## Topic %s", nameOrUnknown(t.Name))
	p.item("Endpoint", "%s", p.endpoint())
	p.item("Ordering key", "%s%s", orderingText(t.Source, false), either(t.Ordering == mapping.OrderNone, "", ". The library sets it; turn message ordering on in the publisher"))
	if at := t.Placement; at != nil && at.Partitioner == "" {
		p.item("Partition", "**add your producer's `partitioner=` to `FERRY_ROUTE`, or give each partition**, from 0 to %d: see above", at.Partitions-1)
	} else if at != nil {
		p.item("Partition", "by %s, out of %d. %s: %s", mdCode(string(at.Partitioner)), at.Partitions,
			either(at.Checked, "Checked against a sample", "**Unchecked**"), mdText(at.Evidence))
	}
	p.encoding(t.Source, false)
	groups := lists.Map(t.Groups, func(g handoff.Group) string { return mdCode(g.Name) + " (" + string(g.Phase) + ")" })
	p.item("Consumer groups", "%s", either(len(groups) > 0, strings.Join(groups, ", "), "none in the bridge's config"))

	if t.Direction == config.ToPubSub {
		p.item("Copy in Kafka", "none. Only Pub/Sub's subscribers get what you publish")
	} else {
		p.list("### The copy in Kafka")
		p.item("Topic", "the bridge copies what you publish to %s", mdCode(t.KafkaTopic))
		if t.Reshapes {
			p.item("Form", "that of Google's Kafka connector, and not what your producer would have written. **It has no tombstones, and only the headers that are plain attributes**")
		}
		p.item("Size limit", "%s", either(t.MaxMessageBytes > 0,
			units.Number(t.MaxMessageBytes)+" bytes (`max.message.bytes`). The publisher is not told when Kafka refuses a message", "not known"))
		p.item("Dead letters", "a message that Kafka refuses %s", either(t.DeadLetterTopic != "",
			"goes to "+mdCode(t.DeadLetterTopic)+", and Kafka's consumers miss it", "holds up the later ones of its ordering key, as there is no dead-letter topic"))
	}
	p.rights(t.Rights, "The publisher", iam.Publisher)
	p.block("### Values for the library")
	p.shell("", export("FERRY_ROUTE", t.Library.Route))
	p.missingRoute(t.Library.Route)
}

func (p *handoffPage) missingRoute(text *string) {
	if text == nil {
		p.block("`FERRY_ROUTE` is left out until the problems above are mended.")
	}
}

func (p *handoffPage) endpoint() string {
	if p.Endpoint == "" {
		return "Google's global one, which is the clients' default"
	}
	return mdCode(p.Endpoint) + either(p.Group == "", ". Publish there, since Pub/Sub keeps order only within a region", "")
}

func orderingText(s handoff.Source, merged bool) string {
	topic := either(merged, "TOPIC", s.KafkaTopic)
	switch s.Ordering {
	case mapping.OrderByKey:
		return "the record's key, or a digest of one that is empty, binary or long. Records without a key have no order"
	case mapping.OrderByLanes:
		return fmt.Sprintf("%s, where a hash of the record's key picks one of %s", mdCode(topic+"/PARTITION/LANE"), units.Count(s.Lanes, "lane"))
	case mapping.OrderByPartition:
		return mdCode(topic+"/PARTITION") + ", with the record's partition in Kafka"
	case mapping.OrderByPartitionNumber:
		return "the number of the record's partition in Kafka"
	default:
		return "none, so records have no order"
	}
}

var tombstoneFates = map[config.TombstonePolicy]string{
	config.TombstonesHalt:       "halts its partition until an operator steps in",
	config.TombstonesDeadLetter: "becomes a dead letter of the bridge's, and subscribers miss it",
	config.TombstonesDrop:       "is dropped, and subscribers never learn of the deletion",
}

func (p *handoffPage) encoding(s handoff.Source, dataOnly bool) {
	if s.Encoding == "" {
		p.item("Data", "the record's value byte for byte, with any schema registry's framing")
	} else {
		p.item("Data", "the record's value in its schema's %s encoding, **without the registry's framing**", either(s.Encoding == config.JSON, "JSON", "binary"))
	}
	var schema []string
	if s.SchemaType != "" {
		schema = append(schema, mdText(s.SchemaType))
	}
	if s.Schema != "" {
		schema = append(schema, "Pub/Sub refuses a message that does not fit "+mdCode(s.Schema)+either(s.SchemaFromConfig, ", as configured", ""))
	} else if s.Encoding != "" {
		schema = append(schema, "The Pub/Sub topic has none"+either(s.SchemaFromConfig, " in the config", "")+", so Pub/Sub checks nothing")
	}
	if len(schema) > 0 {
		p.item("Schema", "%s. To encode, and to decode by the writer's schema, see `docs/reference/libraries.md#schemas`", strings.Join(schema, ". "))
	}
	tombstones := "empty data with the attribute `ferry_tombstone`, which stands for a null value"
	if dataOnly {
		p.item("Not delivered", "**the key, the headers, the tombstone's mark and the ID**, since the subscription has no `write_metadata`")
		tombstones = "empty data, which looks like an empty value"
	}
	if s.Schema != "" {
		tombstones += ". Most schemas refuse that"
		if p.Group == "" {
			tombstones += ", and the publish then fails"
		} else if fate, known := tombstoneFates[s.Tombstones]; known {
			tombstones += ", and a tombstone from Kafka then " + fate
		}
	}
	p.item("Tombstones", "%s", tombstones)
	if s.OmitsHeaders && !dataOnly {
		p.item("Headers", "the bridge leaves out those of records from Kafka")
	}
	if s.Direction == config.ToKafka {
		p.item("Records produced to Kafka", "are not copied to Pub/Sub")
	}
}

func (p *handoffPage) rights(rights handoff.Rights, who, role string) {
	p.block("### Rights")
	needs := fmt.Sprintf("%s needs %s here, or on the project, whose roles this sheet does not show.", who, mdCode(role))
	grants := func(lead string, grants []handoff.Grant) {
		p.list("%s", lead)
		for _, g := range grants {
			p.line("- %s: %s%s", mdCode(g.Member), mdCode(g.Role), either(g.Condition != "", ", if "+mdCode(g.Condition), ""))
		}
	}
	switch {
	case rights.Policy == handoff.NoIAM:
		p.block("This server has no IAM, as with Google's emulator. On Google Cloud:\n%s", needs)
	case rights.Policy == handoff.PolicyUnknown:
		p.block("%s\nWho has a role here is **not known**: see above.", needs)
	case len(rights.Granted) == 0:
		p.block("%s\n**Nobody has a role here.**", needs)
	case !slices.ContainsFunc(rights.Granted, func(g handoff.Grant) bool {
		return !strings.HasSuffix(g.Member, "@gcp-sa-pubsub.iam.gserviceaccount.com")
	}):
		grants(needs+"\n**No application has a role here**, only Pub/Sub itself:", rights.Granted)
	default:
		grants(needs+"\nThese are granted here:", rights.Granted)
	}
	if len(rights.FromACLs) > 0 {
		grants("`topicferry apply` makes these of Kafka's ACLs"+either(rights.Policy == handoff.PolicyRead, ". They are **not granted yet**:", ", which is no proof that they are granted:"), rights.FromACLs)
	}
}

// export unsets a variable whose value is not known, so that one from an older sheet does not stay.
func export(name string, value *string) string {
	if value == nil {
		return "unset " + name
	}
	return "export " + name + "=" + terminal.ShellWord(*value)
}

func nameOrUnknown(name string) string { return either(name != "", mdCode(name), "not known") }

func either(holds bool, yes, no string) string {
	if holds {
		return yes
	}
	return no
}
