package replay

import (
	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// mostFailures bounds the report.
const mostFailures = 10_000

// refused settles a message that Pub/Sub has refused by itself, and stops the replay after too many in a row.
func (p *publisher) refused(m message, refusal pubsub.Refusal) {
	if settings := p.link.Route.Schema; m.tombstone && refusal.BySchema && settings.Enabled() {
		if settings.Tombstones == config.TombstonesDrop {
			p.settle([]message{m}, func(report *Report) { report.Tombstones++ })
		} else {
			p.fail(m, "it is a tombstone, which the topic's schema refuses")
		}
		return
	}
	p.fail(m, "Pub/Sub refused it: "+refusal.Reason)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals++
	if p.refusals >= p.link.Route.DeadLetter.Breaker {
		p.stop(problem.New(problem.Refused, "%s refused %d records in a row, so the fault may be the topic's, such as a changed schema; topicferry doctor checks it",
			p.link.PubSubTopic, p.refusals))
	}
}

func (p *publisher) fail(m message, reason string) {
	p.settle([]message{m}, func(report *Report) {
		report.Failed = append(report.Failed, Failure{p.link.Route.Name, p.link.KafkaTopic, m.partition, m.offset, reason})
		if len(report.Failed) >= mostFailures {
			p.stop(problem.New(problem.Refused, "%d records could not be sent; mend the cause before going on", len(report.Failed)))
		}
	})
}

// settle is the one place where a message is done with.
func (p *publisher) settle(batch []message, count func(*Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	count(p.report)
	for _, m := range batch {
		p.options.settled.Add(m.offsets)
		if m.encoded != nil {
			p.memory.Release(p.weight(m))
		}
	}
}
