package push

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	clockSkew = 30 * time.Second
	// Keys are fetched again after keysFresh, and trusted for keysUsable if that fails.
	keysFresh  = time.Hour
	keysUsable = 24 * time.Hour
	// keysCooldown keeps tokens with made-up key IDs from turning into a flood of fetches.
	keysCooldown = time.Second
	keysTimeout  = 5 * time.Second
	maxKeysBytes = 1 << 20
	// maxRemembered is how many good tokens are kept. A subscription has its own, unless they share an audience.
	maxRemembered = 4096
)

// The reasons for which a token is refused. None quotes the token.
var (
	errNoToken   = errors.New("it had no bearer token")
	errSignature = errors.New("its token was not signed by a key from push.keys_url")
	errExpired   = errors.New("its token had expired, or was not yet valid")
	errIssuer    = errors.New("its token was not issued by Google")
	errAudience  = errors.New("its token was for another audience")
	errAccount   = errors.New("its token did not bear the verified address in push.service_account")
)

// ErrNoKeys reports that a token could not be judged, because the signing keys could not be fetched.
var ErrNoKeys = errors.New("cannot fetch the keys that sign push tokens")

type claims struct {
	jwt.Claims
	Email         string `json:"email"`
	EmailVerified bool   `json:"email_verified"`
}

// A gate checks the OIDC tokens of push requests.
type gate struct {
	account string
	keysURL string
	client  *http.Client
	keys    atomic.Pointer[keySet]

	fetching  sync.Mutex
	lastFetch time.Time
	lastErr   error
}

type keySet struct {
	jose.JSONWebKeySet
	fetched time.Time
	passed  *passedTokens
}

// passedTokens are the claims of the tokens that have passed under one set of keys.
// Pub/Sub sends one token for up to an hour, and its signature would take half of each request's time.
type passedTokens struct {
	mu     sync.RWMutex
	claims map[string]*claims
}

// recall returns nil unless the token has passed, and the keys need no refresh.
func (k *keySet) recall(token string) *claims {
	if k == nil || time.Since(k.fetched) >= keysFresh {
		return nil
	}
	k.passed.mu.RLock()
	defer k.passed.mu.RUnlock()
	return k.passed.claims[token]
}

func (k *keySet) remember(token string, c *claims) {
	k.passed.mu.Lock()
	defer k.passed.mu.Unlock()
	if k.passed.claims == nil || len(k.passed.claims) >= maxRemembered {
		k.passed.claims = map[string]*claims{}
	}
	k.passed.claims[token] = c
}

func (k *keySet) has(id string, within time.Duration) bool {
	return k != nil && time.Since(k.fetched) < within && len(k.Key(id)) > 0
}

// check returns whom a token that is otherwise good was made out to.
func (g *gate) check(authorization string) (jwt.Audience, error) {
	scheme, raw, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoToken
	}
	if c := g.keys.Load().recall(raw); c != nil {
		return g.judge(c)
	}
	token, err := jwt.ParseSigned(raw, []jose.SignatureAlgorithm{jose.RS256})
	if err != nil {
		return nil, errSignature
	}
	keys, err := g.keysFor(token.Headers[0].KeyID)
	if err != nil {
		return nil, err
	}
	var c claims
	if token.Claims(keys.JSONWebKeySet, &c) != nil {
		return nil, errSignature
	}
	audience, err := g.judge(&c)
	if err == nil {
		keys.remember(raw, &c)
	}
	return audience, err
}

// judge checks the claims of a token whose signature is good.
func (g *gate) judge(c *claims) (jwt.Audience, error) {
	switch {
	case c.Expiry == nil || c.ValidateWithLeeway(jwt.Expected{}, clockSkew) != nil:
		return nil, errExpired
	case strings.TrimPrefix(c.Issuer, "https://") != "accounts.google.com":
		return nil, errIssuer
	case !c.EmailVerified || !strings.EqualFold(c.Email, g.account):
		return nil, errAccount
	}
	return c.Audience, nil
}

// keysFor returns the latest keys, which need not include id.
func (g *gate) keysFor(id string) (*keySet, error) {
	keys := g.keys.Load()
	switch {
	case keys.has(id, keysFresh):
		return keys, nil
	case !keys.has(id, keysUsable):
		g.fetching.Lock()
	case !g.fetching.TryLock():
		return keys, nil // another request is refreshing them
	}
	defer g.fetching.Unlock()
	if time.Since(g.lastFetch) >= keysCooldown {
		g.lastErr = g.fetch()
		g.lastFetch = time.Now()
	}
	keys = g.keys.Load()
	if g.lastErr != nil && !keys.has(id, keysUsable) {
		return nil, fmt.Errorf("%w: %w", ErrNoKeys, g.lastErr)
	}
	return keys, nil
}

func (g *gate) fetch() error {
	// Other requests wait for this fetch, so it does not end with the one that began it.
	ctx, cancel := context.WithTimeout(context.Background(), keysTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.keysURL, nil)
	if err != nil {
		return err
	}
	response, err := g.client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered with status %d", response.StatusCode)
	}
	keys := &keySet{fetched: time.Now(), passed: new(passedTokens)}
	if json.NewDecoder(io.LimitReader(response.Body, maxKeysBytes)).Decode(&keys.JSONWebKeySet) != nil || len(keys.Keys) == 0 {
		return errors.New("the answer is not a JSON Web Key Set")
	}
	g.keys.Store(keys)
	return nil
}
