package env

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/pubsub"
	"github.com/topicferry/topicferry/internal/sandbox"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	namedRoute   = "- {name: named, direction: to-pubsub, kafka: {topics: [orders, absent]}, pubsub: {topic: '{topic}'}}\n"
	patternRoute = "- {name: shop, direction: to-pubsub, kafka: {topic_pattern: 'shop.*'}, pubsub: {topic: '{topic}'}}\n"
)

func start(t *testing.T, routes string) (*rig.Rig, *config.Config) {
	r := rig.New(t)
	r.KafkaTopic("orders", 3)
	r.KafkaTopic("shop.eu", 2)
	return r, r.Config("routes:\n" + routes)
}

func open(t *testing.T, cfg *config.Config, parts ...Part) *Env {
	t.Helper()
	e, err := Open(cfg, nil, parts...)
	rig.Must(t, err)
	t.Cleanup(e.Close)
	return e
}

func TestOpenReadsOnlyTheCredentialsThatItsPartsNeed(t *testing.T) {
	_, cfg := start(t, namedRoute)
	missing := filepath.Join(t.TempDir(), "missing")
	cfg.Kafka.PropertiesFile = missing
	if e := open(t, cfg, PubSub, Registry); e.Dialer != nil {
		t.Error("Pub/Sub came with Kafka")
	}
	if _, err := Open(cfg, nil, PubSub, State()); !problem.Is(err, problem.Invalid) {
		t.Errorf("Kafka's credentials cannot be read, and Open says %v", err)
	}

	t.Setenv(auth.EmulatorVariable, "")
	cfg.Kafka.PropertiesFile, cfg.PubSub.CredentialsFile = "", missing
	if e := open(t, cfg, Kafka(), State()); e.Pool != nil {
		t.Error("Kafka came with Pub/Sub")
	}
	if _, err := Open(cfg, nil, Kafka(), PubSub); !problem.Is(err, problem.Invalid) {
		t.Errorf("Google's credentials cannot be read, and Open says %v", err)
	}
}

func TestCloseEndsBothSystemsAfterWhatWasBuiltOnThem(t *testing.T) {
	r, cfg := start(t, namedRoute)
	r.PubSubTopic("orders")
	e := open(t, cfg, Kafka(), PubSub)
	ask := func() (kafkaErr, pubSubErr error) {
		_, pubSubErr = e.Topics.GetTopic(t.Context(), &pubsubpb.GetTopicRequest{Topic: sandbox.TopicName("orders")})
		_, _, kafkaErr = e.Links(t.Context())
		return kafkaErr, pubSubErr
	}
	whileClosing := errors.New("it was not released")
	e.OnClose(func() { whileClosing = errors.Join(ask()) })
	e.Close()
	if whileClosing != nil {
		t.Errorf("what was built on the clients: %v", whileClosing)
	}
	if kafkaErr, pubSubErr := ask(); !errors.Is(kafkaErr, kgo.ErrClientClosed) || pubSubErr == nil {
		t.Errorf("after Close, Kafka says %v and Pub/Sub %v", kafkaErr, pubSubErr)
	}
}

func TestLinksSayWhatTheClusterHas(t *testing.T) {
	for routes, want := range map[string][]string{
		namedRoute:                {"orders true 3", "absent false 0"},
		namedRoute + patternRoute: {"orders true 3", "absent false 0", "shop.eu true 2"},
	} {
		_, cfg := start(t, routes)
		links, clusterID, err := open(t, cfg, Kafka()).Links(t.Context())
		if err != nil || clusterID == "" {
			t.Fatalf("cluster %q: %v", clusterID, err)
		}
		var got []string
		for _, link := range links {
			got = append(got, fmt.Sprint(link.KafkaTopic, " ", link.Exists, " ", link.Partitions))
			if link.ClusterID != clusterID || (link.TopicID != [16]byte{}) != link.Exists || (link.CheckTopic() == nil) != link.Exists {
				t.Errorf("%+v: %v", link, link.CheckTopic())
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAPatternKeepsATopicThatTheBrokerCannotDescribe(t *testing.T) {
	r, cfg := start(t, patternRoute)
	address := netip.MustParseAddrPort(r.KafkaBrokers()[0])
	r.Kafka.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Kafka.KeepControl()
		if request.(*kmsg.MetadataRequest).Topics != nil {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.MetadataResponse)
		response.Brokers = []kmsg.MetadataResponseBroker{{Host: address.Addr().String(), Port: int32(address.Port())}}
		response.Topics = []kmsg.MetadataResponseTopic{{Topic: new("shop.eu"), ErrorCode: kerr.LeaderNotAvailable.Code}}
		return response, nil, true
	})
	links, _, err := open(t, cfg, Kafka()).Links(t.Context())
	if err != nil || len(links) != 1 || !errors.Is(links[0].CheckTopic(), kerr.LeaderNotAvailable) {
		t.Errorf("got %+v, %v", links, err)
	}
}

func TestSubscribedTopic(t *testing.T) {
	const ours, numbered = "projects/shop/topics/orders", "projects/123/topics/orders"
	for _, c := range []struct{ configured, actual, want string }{
		{ours, ours, ours},
		{"", ours, ours},
		{numbered, ours, numbered},
		{ours, pubsub.DeletedTopic, ours},
		{ours, "", ours},
		{ours, "projects/shop/topics/refunds", ""},
		{ours, "projects/other/topics/orders", ""},
		{"", pubsub.DeletedTopic, ""},
	} {
		got, err := SubscribedTopic(config.Link{PubSubTopic: c.configured}, c.actual)
		if got != c.want || (err == nil) != (c.want != "") || err != nil && errors.Is(err, ErrNoTopic) != (c.configured == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
