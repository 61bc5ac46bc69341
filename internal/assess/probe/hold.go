package probe

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/topicferry/topicferry/internal/assess/doctor"
	"github.com/topicferry/topicferry/internal/retry"
	"github.com/topicferry/topicferry/internal/ui/units"
)

const (
	publishers = 100
	// deepKey gets deepRequests of the messages. Each of the others has a key to itself.
	deepKey      = "deep"
	deepRequests = 10
)

// hold sees where delivery stops on a stream that acks nothing. Each message is a request of its own, which is the hardest case.
func (p *probe) hold(ctx context.Context) error {
	name, err := p.subscribe(ctx, ordered())
	if err != nil {
		return err
	}
	if err := p.publishSingles(ctx); err != nil {
		return err
	}
	r := p.open(ctx, name)
	defer r.close()
	keys, deep := map[string]bool{}, map[string]bool{}
	var responses, delivered int
	err = r.read(p.Timing.LongQuiet, p.Timing.Quiet, func(next response) (bool, error) {
		for _, received := range next.messages {
			if key := received.GetMessage().GetOrderingKey(); key == deepKey {
				deep[textOf(received)] = true
			} else {
				keys[key] = true
			}
		}
		responses, delivered = responses+1, delivered+len(next.messages)
		p.Progress.Report(p.doing+": receiving", int64(len(keys)), int64(p.Held))
		return len(keys) >= p.Held, nil
	})
	if err != nil && (!errors.Is(err, errSilent) || responses == 0) {
		return err
	}
	p.noteCount("held_messages", len(keys), "of "+units.Number(p.Held)+" messages with different keys came while none was acked")
	p.noteCount("held_requests_of_a_key", len(deep), fmt.Sprintf("of %d requests with one key came while none was acked", deepRequests))
	p.noteCount("messages_per_response", delivered/responses, "messages were in a response, on average")
	if len(keys) < p.Held {
		p.find(doctor.Warn, "Let a group come within that many records of the end before its cutover. Otherwise cutover states more repeats, and skips nothing.",
			"delivery stopped once a stream held %s messages", units.Number(len(keys)+len(deep)))
	}
	return nil
}

func (p *probe) publishSingles(ctx context.Context) error {
	publish := func(ctx context.Context, key, text string) error { // A copy counts once here.
		return retry.Calls.Do(ctx, retry.Transient, func() error { return p.publish(ctx, key, text) })
	}
	for i := range deepRequests {
		if err := publish(ctx, deepKey, strconv.Itoa(i)); err != nil {
			return err
		}
	}
	var published atomic.Int64
	return each(ctx, p.Held, publishers, func(ctx context.Context, i int) error {
		p.Progress.Report(p.doing+": publishing", published.Add(1), int64(p.Held))
		return publish(ctx, strconv.Itoa(i), "held")
	})
}
