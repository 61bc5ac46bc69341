// Package connect turns the configs of Google's Pub/Sub connectors for Kafka Connect into a topicferry config.
// docs/reference/importers.md says what becomes what.
package connect

import (
	"errors"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/assess/importer"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/suggest"
)

// Options say what the files do not.
type Options struct {
	// Connection wins over the files.
	Connection importer.Connection
	// Secured says that variables give Kafka's TLS or SASL settings.
	Secured bool
	// Connectors names those to import. Empty is all.
	Connectors []string
	// Ignore names properties, along with those under them, to do without if the bridge cannot reproduce them.
	Ignore []string
}

// A Result is an import.
type Result struct {
	// Config is YAML that has passed the checks of package config. It is empty if anything was refused,
	// since a config that leaves something out would look whole.
	Config string `json:"config,omitempty"`
	// Connectors names those of Google, each of which becomes a route.
	Connectors []string  `json:"connectors"`
	Findings   []Finding `json:"findings"`
	// Unexamined counts the properties that have no finding, because too many before them were unknown.
	Unexamined int `json:"unexamined,omitempty"`
}

// Count returns the number of findings with an outcome.
func (r *Result) Count(outcome Outcome) int {
	return lists.Count(r.Findings, func(finding Finding) bool { return finding.Outcome == outcome })
}

// An importRun holds the state of one call to Import.
type importRun struct {
	options Options
	// worker has no properties if none of the files is a worker's.
	worker     *document
	connectors []*connector
	// routed holds those of the connectors that are Google's, in the order of their routes.
	routed     []*connector
	shared     shared
	unexamined int
}

// Import translates connectors and at most one worker. Its error is about the input, which could not be read at all.
func Import(files []importer.File, options Options) (*Result, error) {
	im := &importRun{options: options, worker: &document{}}
	im.shared = shared{Connection: options.Connection, origins: map[string]*property{}}
	if err := im.gather(files); err != nil {
		return nil, err
	}
	if err := im.choose(); err != nil {
		return nil, err
	}
	if err := im.ignore(); err != nil {
		return nil, err
	}
	im.takeWorkersLogin()
	for _, c := range im.connectors {
		c.translate()
		if c.direction != "" {
			im.routed = append(im.routed, c)
		}
	}
	im.warnOfSharedKeys()
	im.nameRoutes()
	im.decideUnread()
	if result := im.result(); result.Count(Refused) > 0 {
		return result, nil
	}
	if len(im.routed) == 0 {
		return nil, problem.New(problem.Invalid, "the files hold none of Google's Pub/Sub connectors, so there is nothing to import")
	}
	if !im.shared.HasKafka() {
		return nil, problem.New(problem.Invalid, "the files name no Kafka brokers").
			WithCure("add the worker's file, pass --brokers, or set TOPICFERRY_KAFKA_BROKERS")
	}
	text, err := im.checkedConfig()
	if err != nil {
		return nil, err
	}
	result := im.result()
	if result.Count(Refused) == 0 {
		result.Config = text
	}
	return result, nil
}

func (im *importRun) gather(files []importer.File) error {
	var errs []error
	for _, file := range files {
		documents, err := parse(file)
		errs = append(errs, err)
		for _, d := range documents {
			switch {
			case len(im.connectors) == maxConnectors:
				return importer.Errorf(d.Place, "is over the limit of %d connectors", maxConnectors).
					WithCure("import them in parts")
			case !d.isWorker():
				im.connectors = append(im.connectors, &connector{document: d, importRun: im, name: d.get("name").text()})
			case len(im.worker.properties) > 0:
				errs = append(errs, importer.Errorf(d.Place, "is a second worker's file, after %s", im.worker.Place).
					WithCure("import each worker's connectors apart"))
			default:
				im.worker = d
			}
		}
	}
	return errors.Join(errs...)
}

func (im *importRun) choose() error {
	if len(im.connectors) == 0 {
		return problem.New(problem.Invalid, "the files hold no connector").
			WithCure("add its .properties, or JSON from GET /connectors?expand=info")
	}
	names := names(im.connectors)
	for _, wanted := range im.options.Connectors {
		if slices.Contains(names, wanted) {
			continue
		}
		if closest, ok := suggest.Closest(wanted, names); ok {
			return problem.New(problem.Invalid, "--connector %q is not in the files", wanted).WithCure("did you mean %q?", closest)
		}
		return problem.New(problem.Invalid, "--connector %q is not in the files, which hold %q", wanted, names)
	}
	if len(im.options.Connectors) > 0 {
		im.connectors = slices.DeleteFunc(im.connectors, func(c *connector) bool { return !slices.Contains(im.options.Connectors, c.name) })
	}
	first := map[string]*connector{}
	for _, c := range im.connectors {
		if other := first[c.name]; other != nil && c.name != "" {
			return importer.Errorf(c.Place, "the connector %q is also at %s", c.name, other.Place).WithCure("give it once")
		}
		first[c.name] = c
	}
	return nil
}

func names(connectors []*connector) []string {
	return lists.Map(connectors, func(c *connector) string { return c.name })
}

func (im *importRun) ignore() error {
	for _, key := range im.options.Ignore {
		candidates, found := im.worker.under(key), false
		for _, c := range im.connectors {
			candidates = append(candidates, c.under(key)...)
		}
		for _, p := range candidates {
			if p.Property == key || strings.HasPrefix(p.Property, key+".") {
				p.ignored, found = true, true
			}
		}
		if !found {
			return problem.New(problem.Invalid, "--ignore %q is no property of these files", key)
		}
	}
	return nil
}

func (im *importRun) result() *Result {
	result := &Result{Connectors: names(im.routed), Findings: im.worker.findings(), Unexamined: im.unexamined}
	for _, c := range im.connectors {
		for _, finding := range c.findings() {
			finding.Connector = c.name
			result.Findings = append(result.Findings, finding)
		}
	}
	return result
}
