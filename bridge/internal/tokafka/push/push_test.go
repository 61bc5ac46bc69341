package push

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/go-jose/go-jose/v4/jwt"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	account  = "pusher@p.iam.gserviceaccount.com"
	orders   = "projects/p/subscriptions/orders"
	audience = "https://ferry.example.com/in/" + orders
	wrapped  = `{"subscription":"` + orders + `","deliveryAttempt":1,"message":{"data":"aGk=","attributes":{"Region":"eu"},` +
		`"messageId":"7","message_id":"7","publishTime":"2026-01-02T03:04:05.678Z","orderingKey":"k"}}`
)

var published = time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC)

// A desk is a receiver that keeps what it is given.
type desk struct {
	unwrapped bool

	mu       sync.Mutex
	room     int64
	failing  bool
	messages []*pubsubpb.PubsubMessage
	turned   error
}

func (d *desk) with(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *desk) Unwrapped() bool    { return d.unwrapped }
func (d *desk) Rejected(why error) { d.with(func() { d.turned = why }) }
func (d *desk) Close()             {}

func (d *desk) Admit(bytes int64) Ticket {
	if !d.Grow(bytes) {
		return nil
	}
	return d
}

func (d *desk) Grow(bytes int64) (fits bool) {
	d.with(func() { d.room -= bytes; fits = d.room >= 0 })
	return fits
}

func (d *desk) Deliver(_ context.Context, encoded []byte, _ time.Time) (safe bool) {
	m := &pubsubpb.PubsubMessage{}
	err := proto.Unmarshal(encoded, m)
	d.with(func() { d.messages, safe = append(d.messages, m), err == nil && !d.failing })
	return safe
}

type endpoint struct {
	*Server
	t      *testing.T
	desk   *desk
	google *issuer.Issuer
	client *http.Client
	url    string
}

func newEndpoint(t *testing.T, unwrapped bool, cfg config.PushListener) *endpoint {
	t.Parallel()
	google, err := issuer.Start()
	rig.Must(t, err)
	t.Cleanup(google.Close)
	cfg.Listen, cfg.URL, cfg.ServiceAccount, cfg.KeysURL = "127.0.0.1:0", "https://ferry.example.com/in/", account, google.KeysURL()
	server, err := Listen(t.Context(), cfg, time.Minute, zap.NewNop())
	rig.Must(t, err)
	t.Cleanup(server.Close)
	e := &endpoint{
		Server: server, t: t, google: google, desk: &desk{unwrapped: unwrapped, room: 1 << 40},
		client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, url: "http://" + server.listener.Addr().String() + "/in/" + orders,
	}
	server.Register(orders, e.desk)
	return e
}

func (e *endpoint) token(edit func(*issuer.Claims)) string {
	claims := issuer.ClaimsFor(account, audience)
	if edit != nil {
		edit(&claims)
	}
	token, err := e.google.Sign(claims)
	rig.Must(e.t, err)
	return token
}

func (e *endpoint) post(token string, body io.Reader, headers ...string) int {
	e.t.Helper()
	request, err := http.NewRequestWithContext(e.t.Context(), http.MethodPost, e.url, body)
	rig.Must(e.t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := e.client.Do(request)
	rig.Must(e.t, err)
	rig.Must(e.t, response.Body.Close())
	return response.StatusCode
}

func (e *endpoint) expect(want int, token, body string, headers ...string) {
	e.t.Helper()
	if got := e.post(token, strings.NewReader(body), headers...); got != want {
		e.t.Errorf("got status %d, want %d", got, want)
	}
}

func (e *endpoint) requireOnly(want ...*pubsubpb.PubsubMessage) {
	e.t.Helper()
	e.desk.with(func() {
		if len(e.desk.messages) != len(want) || len(want) > 0 && !proto.Equal(e.desk.messages[0], want[0]) {
			e.t.Errorf("delivered %v, want %v", e.desk.messages, want)
		}
	})
}

func (e *endpoint) requireTurned(what string, want error) {
	e.t.Helper()
	e.desk.with(func() {
		if !errors.Is(e.desk.turned, want) {
			e.t.Errorf("%s: turned away because %v, want %v", what, e.desk.turned, want)
		}
		e.desk.turned = nil
	})
}

// coolDown stands for the time that must pass between fetches, or for holding it still.
func (e *endpoint) coolDown(lastFetch time.Time) {
	e.gate.fetching.Lock()
	defer e.gate.fetching.Unlock()
	e.gate.lastFetch = lastFetch
}

func TestBadTokensAreRefused(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	forged, err := e.google.Forge(issuer.ClaimsFor(account, audience))
	rig.Must(t, err)
	good := strings.Split(e.token(nil), ".")
	withAlgorithm := func(name, signature string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"`+name+`"}`)) + "." + good[1] + "." + signature
	}
	strangers := strings.Split(e.token(func(c *issuer.Claims) { c.Email = "other@example.com" }), ".")
	hourAgo := time.Now().Add(-time.Hour).Unix()
	for name, c := range map[string]struct {
		token string
		want  error
	}{
		"none":             {"", errNoToken},
		"not a token":      {"secret", errSignature},
		"forged":           {forged, errSignature},
		"unsigned":         {withAlgorithm("none", ""), errSignature},
		"symmetric":        {withAlgorithm("HS256", good[2]), errSignature},
		"claims swapped":   {good[0] + "." + good[1] + "." + strangers[2], errSignature},
		"expired":          {e.token(func(c *issuer.Claims) { c.IssuedAt, c.Expires = hourAgo-3600, hourAgo }), errExpired},
		"never expires":    {e.token(func(c *issuer.Claims) { c.Expires = 0 }), errExpired},
		"wrong issuer":     {e.token(func(c *issuer.Claims) { c.Issuer = "https://accounts.google.com.example.com" }), errIssuer},
		"wrong audience":   {e.token(func(c *issuer.Claims) { c.Audience = audience + "2" }), errAudience},
		"no audience":      {e.token(func(c *issuer.Claims) { c.Audience = "" }), errAudience},
		"wrong account":    {strings.Join(strangers, "."), errAccount},
		"unverified email": {e.token(func(c *issuer.Claims) { c.EmailVerified = false }), errAccount},
	} {
		e.expect(http.StatusUnauthorized, c.token, wrapped)
		e.requireTurned(name, c.want)
	}
	e.requireOnly()
	e.expect(http.StatusNoContent, e.token(func(c *issuer.Claims) { c.Issuer = "accounts.google.com" }), wrapped)
	e.requireOnly(&pubsubpb.PubsubMessage{
		Data: []byte("hi"), Attributes: map[string]string{"Region": "eu"}, MessageId: "7", OrderingKey: "k", PublishTime: timestamppb.New(published),
	})
}

func TestKeysFollowRotationAndOutlastAnOutage(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	e.google.SetDown(true)
	old := e.token(nil)
	e.expect(http.StatusServiceUnavailable, old, wrapped)
	e.requireTurned("no keys yet", ErrNoKeys)
	e.google.SetDown(false)
	e.coolDown(time.Time{})
	e.expect(http.StatusNoContent, old, wrapped)

	rig.Must(t, e.google.Rotate())
	e.google.Retire()
	e.coolDown(time.Now().Add(time.Hour))
	fetches := e.google.Fetches()
	for range 5 {
		e.expect(http.StatusUnauthorized, e.token(nil), wrapped)
	}
	if more := e.google.Fetches() - fetches; more > 0 {
		t.Errorf("unknown keys caused %d fetches during the cooldown", more)
	}
	age := func(by time.Duration) {
		keys := *e.gate.keys.Load()
		keys.fetched = keys.fetched.Add(-by)
		e.gate.keys.Store(&keys)
		e.coolDown(time.Time{})
	}
	e.google.SetDown(true)
	age(keysFresh)
	e.expect(http.StatusNoContent, old, wrapped)
	age(keysUsable)
	e.expect(http.StatusServiceUnavailable, old, wrapped)
	e.google.SetDown(false)
	e.coolDown(time.Time{})
	e.expect(http.StatusUnauthorized, old, wrapped)
	e.expect(http.StatusNoContent, e.token(nil), wrapped)
}

func TestARememberedTokenStillExpiresAndVouchesForNoOther(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	good, elsewhere := e.token(nil), e.token(func(c *issuer.Claims) { c.Audience = "https://other.example.com" })
	for range 2 {
		e.expect(http.StatusNoContent, good, wrapped)
		e.expect(http.StatusUnauthorized, elsewhere, wrapped)
		e.expect(http.StatusUnauthorized, good[:strings.LastIndexByte(good, '.')]+elsewhere[strings.LastIndexByte(elsewhere, '.'):], wrapped)
	}
	keys := e.gate.keys.Load()
	aged := *keys.recall(good)
	aged.Expiry = jwt.NewNumericDate(time.Now().Add(-2 * clockSkew))
	keys.remember(good, &aged)
	e.expect(http.StatusUnauthorized, good, wrapped)
	e.requireTurned("an expired token", errExpired)
}

func TestTokenAndSizeAreJudgedBeforeTheBodyIsSent(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	for token, want := range map[string]int{"bad": http.StatusUnauthorized, e.token(nil): http.StatusRequestEntityTooLarge} {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", e.listener.Addr().String())
		rig.Must(t, err)
		_, err = fmt.Fprintf(conn, "POST /%s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", orders, token, maxWrappedBytes+1)
		rig.Must(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		rig.Must(t, err)
		rig.Must(t, errors.Join(response.Body.Close(), conn.Close()))
		if response.StatusCode != want {
			t.Errorf("got status %d, want %d", response.StatusCode, want)
		}
	}
}

func TestABodyOfUnknownLengthTakesRoomAsItComes(t *testing.T) {
	d := &desk{room: 1 << 20}
	if body, err := readBody(strings.NewReader(strings.Repeat("x", 100_000)), -1, d); err != nil || len(body) != 100_000 {
		t.Errorf("read %d bytes: %v", len(body), err)
	}
	if _, err := readBody(strings.NewReader(strings.Repeat("x", 1<<20)), -1, d); !errors.Is(err, errNoRoom) {
		t.Errorf("got %v", err)
	}
}

func TestAnswersOtherThanSuccess(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	token := e.token(nil)
	for name, body := range map[string]string{
		"not JSON":   "4111 1111 1111 1111",
		"no message": "{}",
	} {
		e.expect(http.StatusBadRequest, token, body)
		e.requireTurned(name, ErrMalformed)
	}
	for _, other := range []string{"projects/p/subscriptions/payments", "projects/staging/subscriptions/orders"} {
		e.expect(http.StatusBadRequest, token, strings.Replace(wrapped, orders, other, 1))
		e.requireTurned(other, ErrStray)
	}
	e.expect(http.StatusBadRequest, token, wrapped, "x-goog-pubsub-message-id", "1")
	e.requireOnly()

	e.desk.with(func() { e.desk.failing = true })
	e.expect(http.StatusServiceUnavailable, token, wrapped)
	e.desk.with(func() { e.desk.room = 0 })
	e.expect(http.StatusTooManyRequests, token, wrapped)
	e.Register(orders, e.desk)()
	e.expect(http.StatusServiceUnavailable, token, wrapped)
	e.expect(http.StatusUnauthorized, "", wrapped) // a stranger cannot tell which subscriptions exist
}

func TestEitherSpellingOfAFieldWillDo(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	e.expect(http.StatusNoContent, e.token(nil), `{"subscription":"`+orders+`","message":{"data":"aGk=","message_id":"7","publish_time":"2026-01-02T03:04:05.678Z"}}`)
	e.requireOnly(&pubsubpb.PubsubMessage{Data: []byte("hi"), MessageId: "7", PublishTime: timestamppb.New(published)})
}

func TestAPathNeedOnlyEndInTheSubscription(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{Audience: "shared"})
	root, token := "http://"+e.listener.Addr().String(), e.token(func(c *issuer.Claims) { c.Audience = "shared" })
	for _, prefix := range []string{"/", "/in/", "/projects/elsewhere/"} {
		e.url = root + prefix + orders
		e.expect(http.StatusNoContent, token, wrapped)
		e.expect(http.StatusUnauthorized, e.token(nil), wrapped)
		e.requireTurned("the endpoint as audience", errAudience)
	}
	e.url = root + "/push"
	e.expect(http.StatusUnauthorized, e.token(nil), wrapped)
	e.expect(http.StatusUnauthorized, "", wrapped)
	e.requireTurned("a stranger", nil)
	e.expect(http.StatusNotFound, token, wrapped)
	e.requireTurned("no subscription", ErrPath)
}

func TestServesHTTP2WithoutTLS(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	var only http.Protocols
	only.SetUnencryptedHTTP2(true)
	e.client.Transport = &http.Transport{DisableKeepAlives: true, Protocols: &only}
	e.expect(http.StatusNoContent, e.token(nil), wrapped)
}

func TestABodyThatBreaksOffIsNotDelivered(t *testing.T) {
	e := newEndpoint(t, false, config.PushListener{})
	request := httptest.NewRequestWithContext(withConnection(t.Context(), &connection{listener: e.listener}), http.MethodPost, e.url, io.MultiReader(strings.NewReader(wrapped), iotest.ErrReader(io.ErrUnexpectedEOF)))
	request.Header.Set("Authorization", "Bearer "+e.token(nil))
	if got := e.handle(httptest.NewRecorder(), request); got != http.StatusRequestTimeout {
		t.Errorf("got status %d", got)
	}
	e.requireOnly()
}

func TestUnwrappedHeadersBecomeAttributes(t *testing.T) {
	e := newEndpoint(t, true, config.PushListener{})
	token := e.token(nil)
	e.expect(http.StatusBadRequest, token, wrapped)
	e.requireTurned("no metadata", ErrMalformed)
	status := e.post(token, io.MultiReader(strings.NewReader("\x00\xff")), // chunked
		"x-goog-pubsub-subscription-name", "projects/123/subscriptions/orders", "x-goog-pubsub-message-id", "7", "x-goog-pubsub-ordering-key", "k",
		"x-goog-pubsub-publish-time", "2026-01-02T03:04:05.678Z", "Region", "eu", "X-Forwarded-For", "127.0.0.1", "Content-Type", "text/plain")
	if status != http.StatusNoContent {
		t.Errorf("got status %d", status)
	}
	e.requireOnly(&pubsubpb.PubsubMessage{
		Data: []byte("\x00\xff"), Attributes: map[string]string{"region": "eu"}, MessageId: "7", OrderingKey: "k", PublishTime: timestamppb.New(published),
	})
}

func TestServesTLS(t *testing.T) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	rig.Must(t, err)
	cfg := config.PushListener{CertFile: filepath.Join(t.TempDir(), "cert.pem"), KeyFile: filepath.Join(t.TempDir(), "key.pem")}
	if _, err := Listen(t.Context(), cfg, time.Minute, zap.NewNop()); err == nil || !strings.Contains(err.Error(), "push.cert_file") {
		t.Fatalf("without the files: %v", err)
	}
	rig.Must(t, os.WriteFile(cfg.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	rig.Must(t, os.WriteFile(cfg.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	e := newEndpoint(t, false, cfg)
	trusted := x509.NewCertPool()
	trusted.AddCert(lender.Certificate())
	e.client.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: trusted}}
	e.url = strings.Replace(e.url, "http:", "https:", 1)
	e.expect(http.StatusNoContent, e.token(nil), wrapped)
}
