package topology

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/internal/kafka"
)

const (
	requestTimeout = 10 * time.Second
	// askAttempts is how often a refresh asks, of one broker after another, while the answers are empty.
	askAttempts = 3
	// panelSize is how many brokers are asked when one is not enough.
	panelSize = 5
	// A poll waits up to pollTimeout for most of them, and then up to pollGrace for the rest.
	pollTimeout = 5 * time.Second
	pollGrace   = 500 * time.Millisecond
)

var errEmpty = errors.New("the broker knows of no brokers yet, as happens while it starts")

// load refreshes the view. One broker's answer is enough if it only moves the view forward. For a first view, or an
// answer that takes something back, several brokers are asked, since the one may be lagging.
func (w *Watcher) load(ctx context.Context) error {
	response, err := w.askAny(ctx)
	if err != nil {
		return err
	}
	known := w.View().Topics
	first := known == nil
	told := ViewOf(kafka.ParseMetadata(response))
	p := poll{opinions: []opinion{told.Topics}, asked: 1}
	if len(response.Brokers) > 1 && (first || p.opinions[0].disputes(known)) {
		// The first answer may be a seed's, whose ID we do not know, so it gets no vote of its own.
		if panel := w.askPanel(ctx, response); len(panel.opinions) > 0 {
			p = panel
		} else {
			p.asked = panel.asked
		}
	}
	w.view.Store(&View{ClusterID: told.ClusterID, Topics: p.merge(known)})
	return nil
}

func (w *Watcher) request() *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range w.topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

// askAny goes through the client, which takes the brokers in turn and learns their addresses from the answer.
func (w *Watcher) askAny(ctx context.Context) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		answer := w.client.RequestSharded(ctx, w.request())[0]
		if answer.Err != nil {
			return nil, answer.Err
		}
		response := answer.Resp.(*kmsg.MetadataResponse)
		if response.Version < firstTrueEpochs {
			if err := checkBroker(ctx, w.client, answer.Meta); err != nil {
				return nil, err
			}
		}
		if err := usable(response); err == nil || attempt == askAttempts {
			return response, err
		}
	}
}

func usable(response *kmsg.MetadataResponse) error {
	if response.ErrorCode == 0 && len(response.Brokers) == 0 {
		return errEmpty
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// askPanel asks the controller and some other brokers of the cluster.
func (w *Watcher) askPanel(ctx context.Context, cluster *kmsg.MetadataResponse) poll {
	panel := slices.Clone(cluster.Brokers)
	rand.Shuffle(len(panel), func(i, j int) { panel[i], panel[j] = panel[j], panel[i] })
	if at := slices.IndexFunc(panel, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == cluster.ControllerID }); at >= 0 {
		panel[0], panel[at] = panel[at], panel[0]
	}
	panel = panel[:min(len(panel), panelSize)]
	answers := make(chan opinion, len(panel))
	for _, broker := range panel {
		// A late one is left to finish, since cancelling would close a connection that others use.
		go func() {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			var told opinion
			if response, err := w.request().RequestWith(ctx, w.client.Broker(int(broker.NodeID))); err == nil && usable(response) == nil {
				told = ViewOf(kafka.ParseMetadata(response)).Topics
			}
			answers <- told
		}()
	}
	p, timeUp := poll{asked: len(panel)}, time.After(pollTimeout)
	for range panel {
		select {
		case told := <-answers:
			if told == nil {
				continue
			}
			p.opinions = append(p.opinions, told)
			if len(p.opinions) == p.asked/2+1 {
				timeUp = time.After(pollGrace)
			}
		case <-timeUp:
			return p
		}
	}
	return p
}
