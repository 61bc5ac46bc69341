package pubsubd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync/atomic"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"golang.org/x/net/http/httpguts"

	"github.com/topicferry/topicferry/internal/sandbox/issuer"
)

const pushTimeLayout = "2006-01-02T15:04:05.999Z"

var errProcessing = errors.New("the endpoint answered 102")

// pushRequest is one attempt to push one message.
type pushRequest struct {
	delivery
	ctx               context.Context
	subscription      string
	config            *pubsubpb.PushConfig
	endpoint, backend *url.URL
	issuer            *issuer.Issuer
	pace              PushPace
	pauses            int // the pusher's count of pauses when this request began
}

type pushEnvelope struct {
	DeliveryAttempt int32         `json:"deliveryAttempt,omitempty"`
	Message         pushedMessage `json:"message"`
	Subscription    string        `json:"subscription"`
}

type pushedMessage struct {
	Attributes       map[string]string `json:"attributes,omitempty"`
	Data             []byte            `json:"data,omitempty"`
	MessageID        string            `json:"messageId"`
	MessageIDSnake   string            `json:"message_id"`
	OrderingKey      string            `json:"orderingKey,omitempty"`
	PublishTime      string            `json:"publishTime"`
	PublishTimeSnake string            `json:"publish_time"`
}

// send returns the status of the answer.
func (r *pushRequest) send(transport *http.Transport) (int, error) {
	request, err := r.build()
	if err != nil {
		return 0, err
	}
	// HTTP clients wait on after a 102, which to Pub/Sub is an ack.
	var processing atomic.Bool
	trace := &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
		if status != http.StatusProcessing {
			return nil
		}
		processing.Store(true)
		return errProcessing
	}}
	response, err := transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(r.ctx, trace)))
	if err != nil {
		if processing.Load() {
			return http.StatusProcessing, nil
		}
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // only so that the connection can be used again
	return response.StatusCode, nil
}

func (r *pushRequest) build() (*http.Request, error) {
	body, header, err := r.content()
	if err != nil {
		return nil, err
	}
	if oidc := r.config.GetOidcToken(); oidc != nil {
		token, err := r.issuer.Token(oidc.GetServiceAccountEmail(), cmp.Or(oidc.GetAudience(), r.config.GetPushEndpoint()))
		if err != nil {
			return nil, err
		}
		header.Set("Authorization", "Bearer "+token)
	}
	header.Set("User-Agent", "APIs-Google; (+https://developers.google.com/webmasters/APIs-Google.html)")
	header.Set("From", "noreply@google.com")
	header.Set("Accept", "application/json")

	target := *r.endpoint
	target.Scheme, target.Host = r.backend.Scheme, r.backend.Host
	request, err := http.NewRequestWithContext(r.ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Host, request.Header = r.endpoint.Host, header
	return request, nil
}

func (r *pushRequest) content() ([]byte, http.Header, error) {
	m := r.message.decode()
	published := m.GetPublishTime().AsTime().Format(pushTimeLayout)
	unwrapped := r.config.GetNoWrapper()
	if unwrapped == nil {
		body, err := json.Marshal(pushEnvelope{r.attempt, pushedMessage{
			m.GetAttributes(), m.GetData(), m.GetMessageId(), m.GetMessageId(), m.GetOrderingKey(), published, published,
		}, r.subscription})
		return body, http.Header{"Content-Type": {"application/json"}}, err
	}
	header := http.Header{}
	if !unwrapped.GetWriteMetadata() {
		return m.GetData(), header, nil
	}
	set := func(name, value string) {
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			header.Set(name, value)
		}
	}
	for name, value := range m.GetAttributes() {
		set(name, value)
	}
	set("x-goog-pubsub-subscription-name", r.subscription)
	set("x-goog-pubsub-message-id", m.GetMessageId())
	set("x-goog-pubsub-publish-time", published)
	if m.GetOrderingKey() != "" {
		set("x-goog-pubsub-ordering-key", m.GetOrderingKey())
	}
	return m.GetData(), header, nil
}
