// Package draft writes a commented config from a scan.
package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess"
	"github.com/topicferry/topicferry/internal/ui/units"
	"github.com/topicferry/topicferry/internal/ui/yamlpage"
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
	defaults := Defaults(report.Topics, options.Direction, options.Config.SuggestedGroup())
	inherited, err := config.Parse("the new defaults", []byte("kafka: {brokers: ['-:1']}\npubsub: {project: p}\n"+defaults))
	if err != nil {
		return Draft{}, err
	}
	place := Place{Defaults: inherited.Defaults, Direction: options.Direction}
	place.Defaults.Ordering = "" // Each route gives its own, with the reason.
	body.WriteString("\n" + defaults + "\nroutes:")
	names := RouteNames(report.Topics, nil)
	for i, topic := range report.Topics {
		body.WriteString("\n" + Item(1, place.Route(names[i], topic)))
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
