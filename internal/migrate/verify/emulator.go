package verify

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/lists"
)

// compareTwice is for Google's emulator, where a seek to a snapshot can keep a message that is published meanwhile
// from a subscription. If one seems lacking, the verdict is that of a whole new comparison, through a new subscription.
func (p *pairing) compareTwice(ctx context.Context) ([]Comparison, error) {
	trial := p.asTrial()
	comparisons, cleaning := trial.compare(ctx)
	if comparisons != nil {
		return comparisons, cleaning
	}
	comparisons, err := p.compare(ctx)
	return comparisons, errors.Join(cleaning, err)
}

// asTrial copies a pairing that has not been compared yet.
func (p *pairing) asTrial() *pairing {
	trial := &pairing{verifier: p.verifier, topic: p.topic, links: p.links, merged: p.merged, weight: p.weight, trial: true}
	trial.chosen = lists.Map(p.chosen, func(original *leg) *leg {
		copied := *original
		copied.mended, copied.notes = maps.Clone(copied.mended), slices.Clone(copied.notes)
		return &copied
	})
	trial.legs = lists.Map(p.legs, func(original *leg) *leg { return trial.chosen[slices.Index(p.chosen, original)] })
	return trial
}

// lacksMessages reports whether Pub/Sub has not delivered a message that Kafka gives reason to expect.
func (p *pairing) lacksMessages(results []legResult) bool {
	for i, leg := range p.legs {
		if results[i].orphans > 0 || leg.direction != config.ToKafka && results[i].Missing > 0 {
			return true
		}
	}
	return false
}
