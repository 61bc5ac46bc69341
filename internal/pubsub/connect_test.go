package pubsub

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/certstore/certtest"
	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/auth/token/tokentest"
	"github.com/topicferry/topicferry/internal/problem/problemtest"
	"github.com/topicferry/topicferry/internal/retry"
)

var (
	requireExplained = problemtest.Explainer(Explain).Explained
	requireOutage    = problemtest.Explainer(Explain).Outage
)

// whoAmI answers GetTopic with the caller's authorization header, or with the error that the topic names.
type whoAmI struct {
	pubsubpb.UnimplementedPublisherServer
}

func (whoAmI) GetTopic(ctx context.Context, request *pubsubpb.GetTopicRequest) (*pubsubpb.Topic, error) {
	if code, ok := map[string]codes.Code{"stranger": codes.Unauthenticated, "down": codes.Unavailable}[request.Topic]; ok {
		return nil, status.Error(code, "no")
	}
	return &pubsubpb.Topic{Name: strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")}, nil
}

func startPubSub(t *testing.T, options ...grpc.ServerOption) string {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(options...)
	pubsubpb.RegisterPublisherServer(server, whoAmI{})
	go func() { _ = server.Serve(socket) }() // ends with Stop
	t.Cleanup(server.Stop)
	return socket.Addr().String()
}

func getTopic(t *testing.T, pool *Pool, topic string) (string, error) {
	reply, err := pubsubpb.NewPublisherClient(pool).GetTopic(t.Context(), &pubsubpb.GetTopicRequest{Topic: topic})
	return reply.GetName(), err
}

func TestPubSubCredentials(t *testing.T) {
	tokentest.Isolate(t)
	ca, issuer := certtest.NewCA(t, "ca"), tokentest.NewIssuer(t)
	endpoint := startPubSub(t, grpc.Creds(credentials.NewTLS(ca.Issue("127.0.0.1").Server())))
	key := certtest.File(t, issuer.GoogleKey(t, "ferry@p.iam.gserviceaccount.com"))
	open := func(endpoint string, trusted *certtest.Pair) *Pool {
		pool, err := securePool(config.PubSub{Endpoint: endpoint, Identity: config.Identity{CredentialsFile: key}}, trusted.Pool())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(pool.Close)
		return pool
	}
	failure := func(pool *Pool, topic string) error {
		_, err := getTopic(t, pool, topic)
		return err
	}

	pool := open(endpoint, ca)
	for range 3 {
		if got, err := getTopic(t, pool, ""); err != nil || got != "Bearer token-1" {
			t.Errorf("got %q, %v", got, err)
		}
	}
	requireExplained(t, failure(pool, "stranger"), "did not accept the Google credentials", "credentials_file")
	requireOutage(t, failure(pool, "down"))
	requireExplained(t, failure(open(endpoint, certtest.NewCA(t, "other")), ""), "not trusted", "SSL_CERT_FILE")
	requireExplained(t, failure(open(startPubSub(t), ca), ""), "does not speak TLS", auth.EmulatorVariable)

	// gRPC calls a wrong certificate Unavailable, as it does an outage.
	if retry.Transient(failure(open(endpoint, certtest.NewCA(t, "other")), "")) || !retry.Transient(failure(pool, "down")) {
		t.Error("an untrusted certificate is worth another try, or an outage is not")
	}

	issuer.Answer(http.StatusBadRequest, 0)
	requireExplained(t, failure(open(endpoint, ca), ""), "Google refused the credentials", "key")
	issuer.Answer(http.StatusServiceUnavailable, 0)
	err := failure(open(endpoint, ca), "")
	requireOutage(t, err)
	if status.Code(err) != codes.Unavailable {
		t.Errorf("the issuer's outage has the code %v", status.Code(err))
	}

	_, err = Connect(config.PubSub{Endpoint: endpoint}) // Isolate names a file that is not there
	requireExplained(t, err, "absent.json cannot be used", "GOOGLE_APPLICATION_CREDENTIALS")
}

func TestEmulatorNeedsAndGetsNoCredentials(t *testing.T) {
	tokentest.Isolate(t)
	t.Setenv(auth.EmulatorVariable, startPubSub(t))
	pool, err := Connect(config.PubSub{Identity: config.Identity{CredentialsFile: t.TempDir() + "/absent.json"}})
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	if got, err := getTopic(t, pool, ""); err != nil || got != "" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCallCredentialsAllocateNothing(t *testing.T) {
	tokentest.Isolate(t)
	key := certtest.File(t, tokentest.NewIssuer(t).GoogleKey(t, "ferry@p.iam.gserviceaccount.com"))
	headers, err := token.GoogleHeaders(config.Identity{CredentialsFile: key})
	if err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	allocations := testing.AllocsPerRun(10000, func() { _, err = callCredentials{headers}.GetRequestMetadata(ctx) })
	if allocations != 0 || err != nil {
		t.Errorf("%v allocations a call, %v", allocations, err)
	}
}
