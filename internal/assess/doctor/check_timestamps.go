package doctor

import (
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/kafka/produce"
	"github.com/topicferry/topicferry/internal/ui/units"
)

func checkOldTimestamps(f *facts, c *Check) {
	c.eachLog(f, receives, func(link config.Link, log *sample.Log) {
		switch life, settings := produce.Lifetime(log.Settings), link.Route.Kafka; {
		case log.Settings.Err != nil:
			c.add(Unknown, log.Topic, fixUnless(log.Settings.Err, "Grant the bridge DESCRIBE_CONFIGS on the topic."),
				"could not tell its retention; a bridge that cannot either holds records over an hour old that go to an empty partition: %s", why(log.Settings.Err))
		case life == kafka.Forever:
		case settings.TimestampAttribute != "" || settings.LiteEventTime:
			c.add(Warn, log.Topic, produce.ExpiryCure, "deletes a record %s after its timestamp, and route %s keeps event times, so older ones can hold the route",
				units.Span(life), link.Route.Name)
		case life < units.Day:
			c.add(Warn, log.Topic, produce.ExpiryCure, "deletes a record %s after its timestamp, so an older backlog holds route %s",
				units.Span(life), link.Route.Name)
		}
	})
}
