package lite

import (
	"fmt"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess/cost"
	"github.com/topicferry/topicferry/internal/assess/importer/lite/inventory"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// messageBytes is the size from which Pub/Sub's minimum charge for a request no longer matters.
const messageBytes = 1000

// Capacity compares what Lite charges for capacity with what Pub/Sub would charge for traffic. Sums are dollars a month.
type Capacity struct {
	Topics []TopicCapacity `json:"topics"`
	// Lite includes reservations that none of the topics uses.
	Lite        float64   `json:"lite_monthly"`
	PubSub      cost.Bill `json:"pubsub"`
	Assumptions []string  `json:"assumptions"`
}

// TopicCapacity is one topic's part of a Capacity.
type TopicCapacity struct {
	PubSubTopic string `json:"pubsub_topic"`
	Reservation string `json:"reservation,omitempty"`
	// Units are the topic's own, or its share of the reservation.
	Units float64 `json:"units"`
	// PublishMiB is the most that can be published in a second while all subscriptions keep up.
	PublishMiB float64 `json:"publish_mib_per_second"`
	Lite       float64 `json:"lite_monthly"`
	// PubSub is before the free tier.
	PubSub float64 `json:"pubsub_monthly"`
}

func (m *migration) capacity() Capacity {
	reserved, partitions := map[inventory.Name]float64{}, map[inventory.Name]float64{}
	for _, reservation := range m.inventory.Reservations {
		reserved[reservation.Name] = float64(reservation.Units)
	}
	for _, move := range m.moves {
		partitions[move.topic.Reservation] += float64(move.topic.Partitions)
	}
	total, prices := Capacity{Topics: []TopicCapacity{}}, cost.ListPrices()
	var usages []cost.Usage
	var unpriced []string
	for _, move := range m.moves {
		topic, reservation := move.topic, move.topic.Reservation
		row := move.capacity(reserved[reservation] * float64(topic.Partitions) / partitions[reservation])
		if row.Units == 0 {
			unpriced = append(unpriced, move.PubSubTopic)
			continue
		}
		usage := cost.Usage{
			PerSecond: row.PublishMiB * (1 << 20) * m.Utilization / messageBytes, MessageBytes: messageBytes, RecordBytes: messageBytes,
			Subscriptions: len(move.readers), Retention: pubSubRetention(topic),
		}
		if m.ToKafka {
			usage.Subscriptions, usage.Retention = 1, config.DefaultRetention
		}
		alone := cost.Estimate(prices, usage)
		row.PubSub = alone.Monthly + alone.Free
		usages, total.Topics, total.Lite = append(usages, usage), append(total.Topics, row), total.Lite+row.Lite
	}
	total.PubSub, total.Assumptions = cost.Estimate(prices, usages...), m.assumptions(prices)
	for _, reservation := range m.inventory.Reservations {
		if partitions[reservation.Name] == 0 {
			total.Lite += cost.LiteThroughput(float64(reservation.Units))
			total.Assumptions = append(total.Assumptions, fmt.Sprintf("Lite's total includes the reservation %s, which none of these topics uses.", reservation.Name))
		}
	}
	if len(unpriced) > 0 {
		total.Assumptions = append(total.Assumptions,
			"Not priced, for want of their capacity (add what gcloud pubsub lite-reservations list prints): "+units.Few(unpriced, 5)+".")
	}
	return total
}

// capacity prices a topic on Lite, given its share of its reservation. It has no units if the files do not tell them.
func (move *Move) capacity(share float64) TopicCapacity {
	topic := move.topic
	regional, count := topic.Name.Region() == topic.Name.Location, float64(topic.Partitions)
	subscriptions := float64(len(move.readers) + len(move.exports))
	publish, subscribe := count*float64(topic.PublishMiB), count*float64(topic.SubscribeMiB)
	row := TopicCapacity{PubSubTopic: move.PubSubTopic, Reservation: topic.Reservation.ID, Units: share}
	if topic.Reservation.ID == "" {
		row.Units, row.PublishMiB = cost.LiteUnits(publish, subscribe, regional), publish
	} else {
		row.PublishMiB = share / cost.LiteUnits(1, subscriptions, regional)
	}
	if publish > 0 {
		row.PublishMiB = min(row.PublishMiB, publish)
	}
	if subscribe > 0 && subscriptions > 0 {
		row.PublishMiB = min(row.PublishMiB, subscribe/subscriptions)
	}
	row.Lite = cost.LiteThroughput(row.Units) + cost.LiteStorage(count*float64(topic.PartitionBytes), regional)
	return row
}

func (m *migration) assumptions(prices cost.Prices) []string {
	kept := "Pub/Sub stores all of that for the topic's retention, with no limit on size. A shorter retention costs less."
	if m.ToKafka {
		kept = "Pub/Sub has one subscription a topic and keeps 7 days, until the publishers write to Kafka. Kafka itself is not priced."
	}
	return append([]string{
		cost.LiteAssumption(),
		"Topics share a reservation in proportion to their partitions, and every subscription reads every message.",
		fmt.Sprintf("The files tell capacity, not traffic, so topics are taken to use %.4g%% of it (--utilization), in messages of 1 kB.", m.Utilization*100),
		kept,
	}, prices.Assumptions()...)
}
