package lite

import (
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/importer/lite/inventory"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/internal/ui/yamlpage"
	"github.com/topicferry/topicferry/mapping"
)

// writeConfig writes the config. All but its connection, whose files may be on another machine, has passed package config's checks.
func (m *migration) writeConfig() (string, error) {
	var head, body yamlpage.Page
	head.Comment(0, "Written by topicferry import lite. Pub/Sub Lite closes on %s.", ClosingDay)
	head.Comment(0, "Apply it before the exports start: a subscription gets nothing from before it was made.")
	m.Connection.Write(&head)
	if m.ToKafka {
		m.writeRoutes(&body)
	} else {
		m.writeTopics(&body)
	}
	body.Footnote("Left out:", m.leftOut)

	var standIn yamlpage.Page
	connection := m.Connection
	if connection.PropertiesFile != "" && len(connection.Brokers) == 0 {
		connection.Brokers = []string{"-:1"}
	}
	connection.PropertiesFile, connection.CredentialsFile = "", ""
	connection.Write(&standIn)
	if _, err := config.Parse("the new config", []byte(standIn.String()+body.String())); err != nil {
		return "", problem.New(problem.Invalid, "these files and flags do not make a valid config:\n%s", err.Error())
	}
	return head.String() + body.String(), nil
}

func (m *migration) writeTopics(p *yamlpage.Page) {
	p.Line(0, "\ntopics:")
	for i, move := range m.moves {
		move.writeComment(p, i)
		retention := pubSubRetention(move.topic)
		p.Line(1, "- name: %s", yamlpage.Text(move.PubSubTopic))
		p.Line(2, "retention: %s%s", units.Duration(retention),
			yamlpage.Remark("acked or not, as on Lite; it is billed, so use 0 if nobody seeks back"))
		if len(move.readers) > 0 {
			p.Line(2, "subscriptions:")
		}
		for _, name := range move.Subscriptions {
			p.Line(3, "- name: %s", yamlpage.Text(name))
			p.Line(4, "ordered: true")
			if retention > config.DefaultRetention {
				p.Line(4, "retention: %s", units.Duration(retention))
			}
		}
	}
}

func (m *migration) writeRoutes(p *yamlpage.Page) {
	p.Line(0, "\ndefaults:")
	p.Line(1, "direction: %s", config.ToKafka)
	p.Line(1, "kafka:")
	p.Line(2, "partitioner: %s%s", mapping.LiteSHA256, yamlpage.Remark("each key keeps its partition number"))
	p.Line(2, "lite_event_time: true%s", yamlpage.Remark("Kafka's retention counts from a record's timestamp, so from its event time"))
	p.Line(0, "\nroutes:")
	for i, move := range m.moves {
		move.writeComment(p, i)
		if len(move.readers) > 0 {
			ids := lists.Map(move.readers, func(sub inventory.Subscription) string { return sub.Name.ID })
			p.Comment(1, "Its subscriptions become consumer groups, which Kafka makes on first use: %s.", strings.Join(ids, ", "))
		}
		retention := "0" + yamlpage.Remark("for ever")
		if move.topic.Period > 0 {
			retention = units.Duration(wholeSeconds(move.topic.Period))
		}
		p.Line(1, "- name: %s", yamlpage.Text(move.KafkaTopic))
		p.Line(2, "kafka:")
		p.Line(3, "topic: %s", yamlpage.Text(move.KafkaTopic))
		p.Line(3, "partitions: %d", move.topic.Partitions)
		p.Line(3, "retention: %s", retention)
		p.Line(2, "pubsub:")
		p.Line(3, "topic: %s", yamlpage.Text(move.PubSubTopic))
		p.Line(3, "subscription: %s", yamlpage.Text(move.bridgeSubscription))
		p.Line(2, "dead_letter:")
		p.Line(3, "kafka_topic: %s", yamlpage.Text(move.kafkaDeadLetters))
	}
}

func (move *Move) writeComment(p *yamlpage.Page, position int) {
	if position > 0 {
		p.Line(0, "")
	}
	topic, period := move.topic, "no time limit"
	if topic.Period > 0 {
		period = "kept for " + units.Span(topic.Period)
	}
	p.Comment(1, "%s: %s of %s, %s.", topic.Name, units.Count(topic.Partitions, "partition"), gibibytes(topic.PartitionBytes), period)
}
