package redrive

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/env"
	"github.com/topicferry/topicferry/internal/store/deadletter"
	"github.com/topicferry/topicferry/mapping"
)

// notOurSubscription is why such a letter is stranded: Pub/Sub cannot deliver to one subscription alone.
const notOurSubscription = "its subscription is not the bridge's on a route with this dead-letter topic, and publishing it again " +
	"would show it to every subscriber a second time; let its consumer read the dead-letter subscription, " +
	"or, if it is the bridge's, name that subscription with --subscription"

// A forwardReader makes letters of what Pub/Sub's own dead-letter policy has forwarded to one subscription.
type forwardReader struct {
	client *Client
	from   *deadLetterQueue
	// links and decoders are by the bridge's subscription.
	links    map[string]*config.Link
	decoders map[string]*mapping.Decoder
}

func newForwardReader(client *Client, from *deadLetterQueue) *forwardReader {
	f := &forwardReader{client: client, from: from, links: map[string]*config.Link{}, decoders: map[string]*mapping.Decoder{}}
	for key, link := range from.links {
		if key.direction == config.ToKafka && link.Refused == nil {
			f.links[key.source] = link
		}
	}
	return f
}

// read takes the copy's publish time for when the message became a letter.
func (f *forwardReader) read(ctx context.Context, forward deadletter.Forward, copied time.Time) (*Entry, *deadletter.Letter) {
	subscription, original := f.sourceOf(forward), forward.Original
	letter := rawLetter(original, subscription)
	letter.Reason, letter.Detail, letter.Attempts, letter.Time = deadletter.Forwarded, forward.Detail, forward.Attempts, copied
	// The messages of one publish request may share their time, so their Kafka offset breaks the tie.
	id := original.GetAttributes()["ferry_id"] // unlike kafka.offset, no setting leaves it out
	offset, _ := strconv.ParseInt(id[strings.LastIndexByte(id, '.')+1:], 10, 64)
	e := &Entry{
		State: Waiting, FoundIn: f.from.name, link: f.links[subscription],
		position: sourcePosition{sequence: xxhash.Sum64String(subscription), major: letter.Timestamp.UnixNano(), minor: offset},
	}
	if err := f.translate(ctx, e, original, letter); err != nil {
		e.State, e.Problem = Stranded, err.Error()
	}
	return e, letter
}

func (f *forwardReader) sourceOf(forward deadletter.Forward) string {
	name, project := forward.Subscription, forward.Project
	if isSubscription(name) {
		return name
	}
	if ours := f.client.Config.PubSub; project == "" || project == strconv.FormatInt(ours.ProjectNumber, 10) {
		project = ours.Project
	}
	return "projects/" + project + "/subscriptions/" + name
}

// translate gives the letter the record that the bridge would have written.
func (f *forwardReader) translate(ctx context.Context, e *Entry, original *pubsubpb.PubsubMessage, letter *deadletter.Letter) error {
	link := e.link
	if link == nil {
		return errors.New(notOurSubscription)
	}
	letter.Direction, letter.Destination = config.ToKafka, link.KafkaTopic
	decoder, err := f.decoder(ctx, link)
	if err != nil {
		return err
	}
	encoded, err := proto.Marshal(original)
	if err != nil {
		return err
	}
	decoded, err := decoder.Decode(encoded)
	e.echo = errors.Is(err, mapping.ErrEcho)
	if err != nil && !e.echo {
		return err
	}
	r := decoded.Record
	letter.Key, letter.Value, letter.Headers, letter.Timestamp = r.Key, r.Value, r.Headers, r.Timestamp
	letter.Source.SourcePartition = r.Partition
	return nil
}

func (f *forwardReader) decoder(ctx context.Context, link *config.Link) (*mapping.Decoder, error) {
	if decoder := f.decoders[link.Subscription]; decoder != nil {
		return decoder, nil
	}
	topic := link.PubSubTopic
	if topic == "" {
		described, err := f.client.Subscriptions.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: link.Subscription})
		if err == nil {
			topic, err = env.SubscribedTopic(*link, described.GetTopic())
		}
		if err != nil {
			return nil, fmt.Errorf("set the route's pubsub.topic, since its subscription cannot be described: %w", err)
		}
	}
	decoding := link.DecoderConfig(f.client.clusterID)
	decoding.PubSubTopic = topic
	f.decoders[link.Subscription] = mapping.NewDecoder(decoding)
	return f.decoders[link.Subscription], nil
}
