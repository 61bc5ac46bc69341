package demo

import (
	"context"
	"errors"
	"slices"
)

const (
	shown = 2
	// checkGroup reads the whole Kafka topic at the end, and is then deleted.
	checkGroup = "demo-check"
)

// Report is what applications found.
type Report struct {
	PubSub Side `json:"pubsub"`
	Kafka  Side `json:"kafka"`
	// Consumer is the application that was cut over and rolled back.
	Consumer Side `json:"consumer"`
	// Echoes is how many copies the bridge recognised as its own, and did not send back.
	Echoes int64 `json:"echoes"`
	OK     bool  `json:"ok"`
}

// Side compares what one reader got with all that was written to either system.
type Side struct {
	Written    int `json:"written"`
	Arrived    int `json:"arrived"`
	Missing    int `json:"missing"`
	Unexpected int `json:"unexpected"` // duplicated or altered
	OutOfOrder int `json:"out_of_order"`
	// Examples came over the bridge.
	Examples []Order `json:"examples,omitempty"`
}

func (m *migration) check(ctx context.Context) (Report, error) {
	inPubSub, pubsubErr := m.drain(ctx, Subscription)
	inKafka, kafkaErr := m.app.catchUp(ctx, checkGroup)
	_, deleteErr := m.app.admin.DeleteGroup(ctx, checkGroup)
	if err := errors.Join(pubsubErr, kafkaErr, deleteErr); err != nil {
		return Report{}, err
	}
	written := slices.Concat(m.fromKafka, m.fromPubSub)
	report := Report{
		PubSub: compare(written, inPubSub, kafkaApp), Kafka: compare(written, inKafka, pubsubApp),
		Consumer: compare(written, m.billed, ""), Echoes: m.echoes(),
	}
	report.OK = report.PubSub.intact() && report.Kafka.intact() && report.Consumer.intact()
	return report, nil
}

func (s Side) intact() bool { return s.Missing+s.Unexpected+s.OutOfOrder == 0 }

func compare(written, arrived []Order, bridgedApp string) Side {
	side := Side{Written: len(written), Arrived: len(arrived)}
	awaited, latest := map[Order]int{}, map[string]int{}
	for place, o := range written {
		awaited[o] = place
	}
	for _, o := range arrived {
		place, ok := awaited[o]
		delete(awaited, o)
		switch {
		case !ok:
			side.Unexpected++
		case place < latest[o.Key]:
			side.OutOfOrder++
		default:
			latest[o.Key] = place
		}
		if o.App == bridgedApp && (len(side.Examples) < shown && !o.Tombstone || o.Tombstone) {
			side.Examples = append(side.Examples, o)
		}
	}
	side.Missing = len(awaited)
	return side
}
