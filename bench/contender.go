package main

import (
	"fmt"
	"strings"

	"github.com/spf13/viper"
)

const project = "bench-project"

// contender is a bridge to measure.
type contender interface {
	name() string
	// command prepares a run, and returns the program and its arguments.
	command(r *run) ([]string, error)
}

func subscriptionName(topic string) string { return "projects/" + project + "/subscriptions/" + topic }

type baseline struct{}

func (baseline) name() string { return "baseline" }

func (baseline) command(r *run) ([]string, error) {
	topic := r.topics[0]
	command := []string{
		r.suite.baselineBinary, "-brokers", strings.Join(r.kafka.Brokers, ","), "-kafka-topic", topic, "-project", project,
	}
	if r.writesKafka() {
		return append(command, "-subscription", topic), nil
	}
	return append(command, "-topic", topic, "-group", r.group(topic), "-ordering", r.ordering), nil
}

// topicferry runs with its defaults, but for --config.
type topicferry struct {
	// pprofAddr, if set, is where it serves profiles.
	pprofAddr string
}

func (topicferry) name() string { return "topicferry" }

func (t topicferry) command(r *run) ([]string, error) {
	settings := viper.New()
	settings.SetConfigType("yaml")
	for _, yaml := range append([]string{t.config(r)}, r.suite.extraConfig...) {
		if err := settings.MergeConfig(strings.NewReader(yaml)); err != nil {
			return nil, fmt.Errorf("--config %q: %w", yaml, err)
		}
	}
	path := r.filePrefix + ".yaml"
	return []string{r.suite.binary, "run", "--config", path}, settings.WriteConfigAs(path)
}

func (t topicferry) config(r *run) string {
	var yaml strings.Builder
	fmt.Fprintf(&yaml, "kafka: {brokers: ['%s'], state_topic: %s}\n", strings.Join(r.kafka.Brokers, "', '"), r.stateTopic)
	fmt.Fprintf(&yaml, "pubsub: {project: %s}\n", project)
	if t.pprofAddr != "" {
		fmt.Fprintf(&yaml, "http: {listen: '%s', pprof: true}\n", t.pprofAddr)
	} else {
		yaml.WriteString("http: {listen: '127.0.0.1:0'}\n")
	}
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
