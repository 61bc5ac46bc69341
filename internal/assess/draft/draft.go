// Package draft writes a commented config from a scan.
package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/internal/ui/yamlpage"
	"github.com/topicferry/topicferry/mapping"
)

// Options say what else goes into the config, and where it will be.
type Options struct {
	// Config gives the kafka, pubsub and principals sections.
	Config    *config.Config
	Direction config.Direction
	// Folder is where the file will be.
	Folder string
	// Printed says that the text will be shown instead, so it gets no secret.
	Printed bool
}

// A Draft is a config's text.
type Draft struct {
	Text []byte
	// HasSecret says that an inline secret was carried over from the earlier file.
	HasSecret bool
}

// Write returns the config for a scan. Its routes have passed the checks of package config.
func Write(report *assess.Report, options Options) (Draft, error) {
	var head, body yamlpage.Page
	head.Comment(0, "Written by topicferry init from the Kafka cluster %s.", report.ClusterID)
	head.Comment(0, "Next: topicferry plan, apply, doctor and run. An example such as 2@40 is partition 2, offset 40.")
	connection := connectionWriter{options: options}
	if err := connection.write(&head); err != nil {
		return Draft{}, err
	}
	writePrincipals(&body, report, options.Config.Principals)
	usual := usualPartitioner(report.Topics)
	writeDefaults(&body, options.Direction, usual)
	body.Line(0, "\nroutes:")
	names := routeNames(report.Topics)
	for i, topic := range report.Topics {
		if i > 0 {
			body.Line(0, "")
		}
		writeRoute(&body, names[i], topic, options.Direction, usual)
	}
	body.Footnote("Left out:", assess.Summarize(report.LeftOut, 10))

	// The real connection may need variables, which Parse ignores.
	standIn := fmt.Sprintf("kafka: {brokers: ['-:1'], state_topic: %s}\npubsub: {project: p}\n", yamlpage.Text(options.Config.Kafka.StateTopic))
	if _, err := config.Parse("the new config", []byte(standIn+body.String())); err != nil {
		return Draft{}, fmt.Errorf("these topics do not make a valid config; take fewer with --include or --exclude:\n%s", err.Error())
	}
	return Draft{Text: []byte(head.String() + body.String()), HasSecret: connection.wroteSecret}, nil
}

func writePrincipals(p *yamlpage.Page, report *assess.Report, mapped []config.Principal) {
	if len(mapped)+len(report.Principals) == 0 {
		return
	}
	p.Line(0, "")
	if len(report.Principals) > 0 {
		p.Comment(0, "The commented principals have ACLs on these topics, and still need a Google identity. Fill one in and")
		p.Comment(0, "uncomment its line; topicferry acl then shows what it would be granted.")
	}
	p.Line(0, "principals:")
	for _, principal := range mapped {
		p.Line(1, "- %s", inline(reflect.ValueOf(principal)))
	}
	for _, principal := range report.Principals {
		p.Comment(1, `- {kafka: %s, iam: ""}  # reads %s, writes %s`,
			yamlpage.Text(principal.Kafka), units.Count(principal.Reads, "topic"), units.Number(principal.Writes))
	}
}

// usualPartitioner is the one that most topics show, which is also the best guess for those that show none.
func usualPartitioner(topics []assess.Topic) mapping.Partitioner {
	usual, votes := mapping.Murmur2, map[mapping.Partitioner]int{}
	for _, topic := range topics {
		if p := topic.Placement; p.Outcome == sample.Fits && p.Confidence != sample.Low {
			votes[p.Partitioners[0]]++
			if votes[p.Partitioners[0]] > votes[usual] {
				usual = p.Partitioners[0]
			}
		}
	}
	return usual
}

func writeDefaults(p *yamlpage.Page, direction config.Direction, usual mapping.Partitioner) {
	p.Line(0, "\ndefaults:")
	if direction == config.Both {
		p.Line(1, "direction: both")
	} else {
		p.Comment(1, "Before a topic's producers move, give its route direction: both, and uncomment its partitioner if it has one.")
		p.Line(1, "direction: to-pubsub")
	}
	p.Line(1, "kafka:")
	p.Line(2, "partitioner: %s%s", usual, yamlpage.Remark("for direction: both; a route that differs names its own"))
	p.Line(1, "pubsub:")
	p.Line(2, `topic: "{topic}"`)
	p.Line(2, `subscription: "{topic}%s"%s`, assess.SubscriptionSuffix, yamlpage.Remark("the bridge's own, for direction: both"))
	p.Line(1, "dead_letter:")
	p.Line(2, `kafka_topic: "{topic}%s"%s`, assess.DeadLetterSuffix, yamlpage.Remark("apply creates it"))
}

var startsBadly = regexp.MustCompile(`^[.-]`)

// routeNames returns the topics' names, changed only where a route's name cannot start like that.
func routeNames(topics []assess.Topic) []string {
	names, taken := make([]string, len(topics)), map[string]bool{}
	for _, topic := range topics {
		taken[topic.Name] = true
	}
	for i, topic := range topics {
		names[i] = topic.Name
		for n := 1; startsBadly.MatchString(topic.Name); n++ {
			names[i] = fmt.Sprintf("t%d%s", n, topic.Name)
			if !taken[names[i]] {
				break
			}
		}
	}
	return names
}

func writeRoute(p *yamlpage.Page, name string, topic assess.Topic, direction config.Direction, usual mapping.Partitioner) {
	p.Comment(1, "%s: %s", topic.Verdict.Words(), topic.Summary())
	for _, finding := range topic.Findings {
		p.Comment(1, "  %s: %s.", finding.Kind, finding)
		if finding.Verdict != assess.Ready {
			p.Comment(1, "    %s", finding.Advice)
		}
	}
	p.Line(1, "- name: %s", yamlpage.Text(name))
	p.Line(2, "kafka:")
	p.Line(3, "topic: %s", yamlpage.Text(topic.Name))
	switch placement := topic.Placement; {
	case len(placement.Partitioners) == 0:
	case placement.Partitioners[0] == usual || placement.Outcome == sample.SeveralFit && slices.Contains(placement.Partitioners, usual):
		if placement.Outcome != sample.Mixed {
			p.Comment(3, "%s", placement)
		}
	case direction == config.Both:
		p.Line(3, "partitioner: %s%s", placement.Partitioners[0], yamlpage.Remark(placement.String()))
	default: // validate warns of a partitioner on a route that writes nothing to Kafka
		p.Comment(3, "partitioner: %s%s", placement.Partitioners[0], yamlpage.Remark(placement.String()))
	}
	if topic.RetentionDays > int(config.DefaultRetention/units.Day) {
		p.Line(2, "pubsub:")
		p.Line(3, "retention: %dd", topic.RetentionDays)
	}
	writeOrdering(p, topic)
	if topic.DeadLetterTopic != topic.Name+assess.DeadLetterSuffix {
		p.Line(2, "dead_letter:")
		p.Line(3, "kafka_topic: %s%s", yamlpage.Text(topic.DeadLetterTopic), yamlpage.Remark("the usual name would be too long"))
	}
	if len(topic.Consumers) > 0 {
		p.Line(2, "consumers:")
	}
	for _, consumer := range topic.Consumers {
		note := ""
		if consumer.Export {
			note = yamlpage.Remark("priced as an export: add bigquery or cloud_storage")
		}
		p.Line(3, "- {group: %s, subscription: %s}%s", yamlpage.Text(consumer.Group), yamlpage.Text(consumer.Subscription), note)
	}
}

func writeOrdering(p *yamlpage.Page, topic assess.Topic) {
	p.Line(2, "ordering: %s%s", topic.Ordering.Mode, yamlpage.Remark(topic.Ordering.Reason))
	if topic.Ordering.Mode == mapping.OrderByPartition {
		p.Comment(2, "A producer that moves to Pub/Sub keeps that order only with the ordering key %s/0.", topic.Name)
	}
	offer := topic.Ordering.LanesOffer
	if offer == nil {
		return
	}
	p.Comment(2, "Lanes put several keys in a request, which would save $%.2f a month and $%.2f of the backfill. But a producer that", offer.MonthlySaving, offer.BackfillSaving)
	p.Comment(2, "moves must then publish under its key's lane, %s/PARTITION/LANE, as topicferry's client libraries do.", topic.Name)
	p.Comment(2, "To choose that, replace the ordering above before the first run:")
	p.Comment(2, "ordering: lanes")
	if offer.Lanes > assess.DefaultLanes {
		p.Comment(2, "lanes: %d%s", offer.Lanes, yamlpage.Remark("so that none nears 1 MB/s"))
	}
}

// Save writes the draft to a new file, or with replace over an existing one.
// It never leaves half a config in place of a whole one.
func (d Draft) Save(path string, replace bool) (err error) {
	written, mode := path, fs.FileMode(0o644)
	if replace {
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
			return err
		}
		if info, err := os.Stat(path); err == nil {
			mode = info.Mode().Perm()
		}
		written = fmt.Sprintf("%s.%d.new", path, os.Getpid())
	}
	if d.HasSecret {
		mode = 0o600
	}
	file, err := os.OpenFile(written, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("writing the config: %w", err)
	}
	_, err = file.Write(d.Text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil && replace {
		err = os.Rename(written, path)
	}
	if err != nil {
		return fmt.Errorf("writing the config: %w", errors.Join(err, os.Remove(written)))
	}
	return nil
}
