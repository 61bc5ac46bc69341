package push

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/internal/pubsub"
)

const (
	// The largest bodies that a message of 10 MB can make: in base64 beside its attributes, and bare.
	maxWrappedBytes   = 15_000_000
	maxUnwrappedBytes = 10 << 20

	metadataPrefix = "x-goog-pubsub-"
)

// ErrMalformed reports a request with a good token that is not what the route expects.
var ErrMalformed = errors.New("a push request is not as the route expects")

// ErrStray reports a request with a good token from a subscription other than the one in its path.
var ErrStray = errors.New("a push request came from another subscription")

// Headers that Google's front end, HTTP and proxies add. In an unwrapped request, all others are attributes.
var (
	transportHeaders = []string{
		"accept", "accept-encoding", "authorization", "connection", "content-length", "content-type", "expect", "forwarded", "from",
		"keep-alive", "te", "user-agent", "via", "x-cloud-trace-context", "x-real-ip", "x-request-id", "x-scheme",
	}
	transportPrefixes = []string{"x-goog-", "x-forwarded-", "x-original-", "x-envoy-", "proxy-"}
)

type envelope struct {
	Subscription string `json:"subscription"`
	Message      struct {
		Data        []byte            `json:"data"`
		Attributes  map[string]string `json:"attributes"`
		MessageID   string            `json:"messageId"`
		PublishTime time.Time         `json:"publishTime"`
		OrderingKey string            `json:"orderingKey"`
		// Pub/Sub sends these two in both spellings.
		SnakeID   string    `json:"message_id"`
		SnakeTime time.Time `json:"publish_time"`
	} `json:"message"`
}

func unwrap(body []byte) (e envelope, err error) {
	// The decoder's own error could quote the payload.
	if json.Unmarshal(body, &e) != nil {
		return e, fmt.Errorf("%w: its body is not a wrapped message", ErrMalformed)
	}
	m := &e.Message
	m.MessageID, m.PublishTime = cmp.Or(m.MessageID, m.SnakeID), cmp.Or(m.PublishTime, m.SnakeTime)
	if e.Subscription == "" || m.MessageID == "" || m.PublishTime.IsZero() {
		return e, fmt.Errorf("%w: its body lacks subscription, message.messageId or message.publishTime", ErrMalformed)
	}
	return e, nil
}

func fromHeaders(header http.Header, body []byte) (e envelope, err error) {
	m := &e.Message
	e.Subscription = header.Get(metadataPrefix + "subscription-name")
	m.Data, m.MessageID, m.OrderingKey = body, header.Get(metadataPrefix+"message-id"), header.Get(metadataPrefix+"ordering-key")
	m.PublishTime, err = time.Parse(time.RFC3339Nano, header.Get(metadataPrefix+"publish-time"))
	if err != nil || m.MessageID == "" || e.Subscription == "" {
		return e, fmt.Errorf("%w: it lacks the headers of an unwrapped message with metadata", ErrMalformed)
	}
	m.Attributes = map[string]string{}
	for name, values := range header {
		name = strings.ToLower(name)
		if !slices.Contains(transportHeaders, name) && !slices.ContainsFunc(transportPrefixes, func(p string) bool { return strings.HasPrefix(name, p) }) {
			m.Attributes[name] = strings.Join(values, ", ")
		}
	}
	return e, nil
}

// encode returns the message as a google.pubsub.v1.PubsubMessage, the form in which it would have been pulled.
func (e *envelope) encode(subscription string) ([]byte, error) {
	if !pubsub.MayBeOneResource(e.Subscription, subscription) {
		return nil, fmt.Errorf("%w, %.300q", ErrStray, e.Subscription)
	}
	m := &e.Message
	encoded, err := proto.Marshal(&pubsubpb.PubsubMessage{
		Data: m.Data, Attributes: m.Attributes, MessageId: m.MessageID, PublishTime: timestamppb.New(m.PublishTime), OrderingKey: m.OrderingKey,
	})
	if err != nil {
		return nil, fmt.Errorf("%w: a header is not UTF-8", ErrMalformed)
	}
	return encoded, nil
}
