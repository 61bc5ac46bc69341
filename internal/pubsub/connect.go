// Package pubsub connects to Pub/Sub as the config says, and knows its names and limits.
package pubsub

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
	"github.com/topicferry/topicferry/internal/auth/tlsbatch"
	"github.com/topicferry/topicferry/internal/auth/token"
	"github.com/topicferry/topicferry/internal/problem"
)

const globalEndpoint = "pubsub.googleapis.com:443"

// Connect returns a pool of connections to Pub/Sub. It reads the credentials and does not connect.
// With PUBSUB_EMULATOR_HOST set, it goes there and looks for none.
func Connect(cfg config.PubSub) (*Pool, error) {
	if emulator := os.Getenv(auth.EmulatorVariable); emulator != "" {
		return newPool(emulator, withStandards(cfg), grpc.WithTransportCredentials(insecure.NewCredentials())), nil
	}
	return securePool(cfg, nil)
}

// securePool uses plain gRPC, not Google's transport, which would look for DirectPath, S2A and device certificates.
func securePool(cfg config.PubSub, authorities *x509.CertPool) (*Pool, error) {
	headers, err := token.GoogleHeaders(cfg.Identity)
	if err != nil {
		return nil, err
	}
	return newPool(cmp.Or(cfg.Endpoint, globalEndpoint), withStandards(cfg),
		grpc.WithTransportCredentials(batchingTLS{credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, RootCAs: authorities})}),
		grpc.WithPerRPCCredentials(callCredentials{headers}),
	), nil
}

// batchingTLS sends the records of one write together.
type batchingTLS struct {
	credentials.TransportCredentials
}

func (b batchingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket := tlsbatch.NewSocket(conn)
	encrypted, info, err := b.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err != nil {
		return nil, nil, err
	}
	return socket.Batched(encrypted), info, nil
}

func (b batchingTLS) Clone() credentials.TransportCredentials {
	return batchingTLS{b.TransportCredentials.Clone()}
}

// Routed returns a context whose calls tell Google's front end which resource they concern.
func Routed(ctx context.Context, field, resource string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs("x-goog-request-params", field+"="+url.QueryEscape(resource)))
}

// callCredentials hands every call the same ready-made headers.
type callCredentials struct {
	headers *token.Cache[map[string]string]
}

func (c callCredentials) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	headers, err := c.headers.Get(ctx)
	if err == nil {
		return headers, nil
	} else if ctx.Err() != nil {
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	// The error carries its own code. gRPC would flatten it to text and call even an outage Unauthenticated.
	code := codes.Unavailable
	if problem.As(err) != nil {
		code = codes.Unauthenticated
	}
	return nil, statusError{err, status.New(code, err.Error())}
}

func (callCredentials) RequireTransportSecurity() bool { return true }
