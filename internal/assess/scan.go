// Package assess judges how well a Kafka cluster would move to Pub/Sub. It changes nothing there.
package assess

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/sample"
	"github.com/topicferry/topicferry/internal/kafka"
	"github.com/topicferry/topicferry/internal/ui/terminal"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// maxResources is how many topics, and how many subscriptions, a Pub/Sub project can have.
const maxResources = 10_000

// Options say what to scan, and how to price it.
type Options struct {
	// Config names the project and the state topic. Its routes, if any, reveal the bridge's own topics and groups.
	Config    *config.Config
	Direction config.Direction
	// OnlyNew passes over the topics that the config has: those of its routes, retired or not, and their dead letters.
	OnlyNew bool
	// OnlyList names the chosen topics in Report.Unsampled, and assesses none.
	OnlyList bool
	// Include and Exclude choose topics, and Exports the groups to price as export subscriptions.
	Include, Exclude, Exports Patterns
	// Records is roughly how many are sampled of each topic.
	Records int
	Prices  cost.Prices
	// Progress is told how many topics have been sampled.
	Progress terminal.Progress
}

// Report is the result of a scan. It holds no record's key, value or header.
type Report struct {
	ClusterID string  `json:"cluster_id"`
	Topics    []Topic `json:"topics"`
	// LeftOut lists the topics and groups that get no route or subscription.
	LeftOut    []Omission  `json:"left_out"`
	Principals []Principal `json:"principals"`
	Cost       Estimate    `json:"cost"`
	// Caveats say what the scan could not see, and what else concerns the whole cluster.
	Caveats []string `json:"caveats"`

	// Listed names all the cluster's topics, sorted, and Groups has all its groups.
	Listed []string `json:"-"`
	Groups []Group  `json:"-"`
	// Unsampled has the chosen topics under Options.OnlyList.
	Unsampled []string `json:"-"`
	// GroupsUnknown says that a caveat is about groups that could not be listed or read.
	GroupsUnknown bool `json:"-"`
}

// Estimate is the bill for all topics, and what it rests on.
type Estimate struct {
	cost.Bill
	Prices      cost.Prices `json:"prices"`
	Assumptions []string    `json:"assumptions"`
	// Unpriced counts the topics that the bill leaves out, for want of a sample.
	Unpriced int `json:"unpriced_topics"`
}

// An Omission is a topic or group that is left out.
type Omission struct {
	// Kind is topic or group.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Run scans the cluster. What it may not see, or has no time for before ctx ends, it reports as unknown.
func Run(ctx context.Context, cluster *sample.Cluster, options Options) *Report {
	report := &Report{ClusterID: cluster.ClusterID, Topics: []Topic{}, LeftOut: []Omission{}, Principals: []Principal{}, Caveats: []string{}}
	report.Listed = slices.Sorted(slices.Values(cluster.Names()))
	links := append(options.Config.Links(report.Listed), options.Config.RetiredLinks()...)
	report.Groups = report.readGroups(ctx, cluster.Client, links)
	chosen := report.chooseTopics(report.Listed, links, report.Groups, options)
	if options.OnlyNew && !kafka.SeesEveryGroup(ctx, cluster.Client) {
		report.caveat("Without DESCRIBE on the cluster, Kafka may hide new groups.")
	}
	if len(chosen) == 0 || options.OnlyList {
		report.Unsampled = chosen
		return report
	}
	if !options.OnlyNew {
		links = nil
	}
	sampled := 0
	options.Progress.Count("Sampling topics", sampled, len(chosen))
	readers := report.chooseGroups(report.Groups, chosen, links)
	report.noteUnmatched("--export", options.Exports, "group", slices.Concat(slices.Collect(maps.Values(readers))...))
	report.readPrincipals(ctx, cluster, chosen, options.Config.Principals)

	var usages []cost.Usage
	destination := func(topic string) string { return options.Config.PubSub.TopicName("{topic}", topic) }
	cluster.Read(ctx, cluster.Logs(ctx, chosen), sample.Options{Records: options.Records, Destination: destination}, func(s *sample.Sample) {
		sampled++
		options.Progress.Count("Sampling topics", sampled, len(chosen))
		if reason := bridgesOwn(s, options.Include); reason != "" {
			report.LeftOut = append(report.LeftOut, Omission{"topic", s.Topic, reason})
			return
		}
		topic, flow := assess(s)
		usage := topic.usage(flow, options.Config.Defaults.Linger)
		topic.RecordBytes, topic.MessageBytes = usage.RecordBytes, usage.MessageBytes
		for _, group := range readers[topic.Name] {
			export := options.Exports.match(group)
			topic.Consumers = append(topic.Consumers, Consumer{Group: group, Export: export})
			if export {
				usage.Exports++
			} else {
				usage.Subscriptions++
			}
		}
		if options.Direction == config.Both {
			usage.Subscriptions++ // the bridge's own, which gets every message
		}
		alone := cost.Estimate(options.Prices, usage)
		topic.MonthlyCost = alone.Monthly + alone.Free
		if flow.suitsLanes(s) {
			topic.Ordering.LanesOffer = topic.offerLanes(flow, usage, options.Prices)
		}
		report.Topics, usages = append(report.Topics, topic), append(usages, usage)
	})
	nameSubscriptions(report.Topics)
	report.estimate(usages, options)
	return report
}

func (r *Report) estimate(usages []cost.Usage, options Options) {
	each := "Each consumer group is a subscription"
	if options.Direction == config.Both {
		each += ", and the bridge has one more on each topic"
	}
	r.Cost = Estimate{Bill: cost.Estimate(options.Prices, usages...), Prices: options.Prices, Assumptions: append([]string{
		fmt.Sprintf("Traffic stays as it was in the last %s, or in as much of them as Kafka holds.", units.Span(sample.Lookback)),
		each + ". A topic keeps messages as long as in Kafka, within 7 to 31 days.",
		cost.BatchingAssumption(options.Config.Defaults.Linger),
	}, options.Prices.Assumptions()...)}

	var unpriced []string
	subscriptions := 0
	for i, topic := range r.Topics {
		subscriptions += usages[i].Subscriptions + usages[i].Exports
		if topic.Unread() {
			unpriced = append(unpriced, topic.Name)
		}
	}
	r.Cost.Unpriced = len(unpriced)
	if r.Cost.Unpriced > 0 {
		r.Cost.Assumptions = append(r.Cost.Assumptions, "Not priced, for want of a sample: "+units.Few(unpriced, 5)+".")
	}
	if max(len(r.Topics), subscriptions) > maxResources {
		r.caveat("A project holds at most %s topics and as many subscriptions. These routes need %s and %s: split them with --include.",
			units.Number(maxResources), units.Number(len(r.Topics)), units.Number(subscriptions))
	}
}

func (r *Report) caveat(format string, args ...any) {
	r.Caveats = append(r.Caveats, fmt.Sprintf(format, args...))
}
