package replay

import (
	"strings"

	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
)

// mostFailures bounds the report.
const mostFailures = 10_000

func (p *publisher) refused(m message, answer *status.Status) {
	reason, bySchema := answer.Message(), strings.Contains(strings.ToLower(answer.Message()), "schema")
	if why, ok := pubsub.SchemaMismatch(answer); ok {
		reason, bySchema = why, true
	}
	if settings := p.source.Route.Schema; m.tombstone && bySchema && settings.Enabled() {
		if settings.Tombstones == config.TombstonesDrop {
			p.settle([]message{m}, func(report *Report) { report.Tombstones++ })
		} else {
			p.fail(m, "it is a tombstone, which the topic's schema refuses")
		}
		return
	}
	p.fail(m, "Pub/Sub refused it: "+reason)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals++
	if p.refusals >= p.source.Route.DeadLetter.Breaker {
		p.stop(problem.New(problem.Refused, "%s refused %d records in a row, so the fault may be the topic's, such as a changed schema; topicferry doctor checks it",
			p.source.PubSubTopic, p.refusals))
	}
}

func (p *publisher) fail(m message, reason string) {
	p.settle([]message{m}, func(report *Report) {
		report.Failed = append(report.Failed, Failure{p.source.Route.Name, p.source.KafkaTopic, m.partition, m.offset, reason})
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
