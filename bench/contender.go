package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/viper"
)

const project = "bench-project"

// contender is a bridge to measure.
type contender struct {
	name string
	// command prepares a run, and returns the program and its arguments.
	command func(*run) ([]string, error)
}

var (
	baseline   = contender{"baseline", baselineCommand}
	topicferry = contender{"topicferry", topicferryCommand}
)

func baselineCommand(r *run) ([]string, error) {
	topic := r.topics[0]
	command := []string{
		r.suite.baselineBinary, "-brokers", strings.Join(r.kafka.Brokers, ","), "-kafka-topic", topic, "-project", project,
	}
	if r.network != nil {
		command = append(command, "-endpoint", r.server.Addr, "-credentials", r.network.CredentialsFile)
	}
	command = append(command, r.baselineFlags...)
	if r.writesKafka() {
		return append(command, "-subscription", topic), nil
	}
	return append(command, "-topic", topic, "-group", r.group(topic), "-ordering", r.ordering), nil
}

// topicferryCommand runs topicferry with its defaults, but for --config.
func topicferryCommand(r *run) ([]string, error) {
	settings := viper.New()
	settings.SetConfigType("yaml")
	for _, yaml := range slices.Concat([]string{r.config()}, r.networkSettings(), r.settings, r.suite.extraConfig) {
		if err := settings.MergeConfig(strings.NewReader(yaml)); err != nil {
			return nil, fmt.Errorf("--config %q: %w", yaml, err)
		}
	}
	path := r.filePrefix + ".yaml"
	return []string{r.suite.binary, "run", "--config", path}, settings.WriteConfigAs(path)
}

func (r *run) networkSettings() []string {
	if r.network == nil {
		return nil
	}
	return []string{
		"kafka: {tls: {enabled: true}}",
		fmt.Sprintf("pubsub: {endpoint: %q, credentials_file: %q}", r.server.Addr, r.network.CredentialsFile),
	}
}

func (r *run) config() string {
	var yaml strings.Builder
	fmt.Fprintf(&yaml, "kafka: {brokers: ['%s'], state_topic: %s}\n", strings.Join(r.kafka.Brokers, "', '"), r.stateTopic)
	fmt.Fprintf(&yaml, "pubsub: {project: %s}\n", project)
	fmt.Fprintf(&yaml, "http: {listen: '%s', pprof: %t}\n", cmp.Or(r.pprofAddr, "127.0.0.1:0"), r.pprofAddr != "")
	yaml.WriteString("routes:\n")
	for _, topic := range r.topics {
		kafka, pubsub := "topic: "+topic, "topic: "+topic
		fmt.Fprintf(&yaml, "- name: %s\n  direction: %s\n", topic, r.direction)
		if r.readsKafka() {
			kafka += ", group: " + r.group(topic)
			fmt.Fprintf(&yaml, "  ordering: %s\n", r.ordering)
		}
		if r.writesKafka() {
			pubsub += ", subscription: " + topic
		}
		fmt.Fprintf(&yaml, "  kafka: {%s}\n  pubsub: {%s}\n", kafka, pubsub)
	}
	return yaml.String()
}
