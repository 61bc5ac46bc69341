package issuer

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const (
	lifetime = time.Hour
	// reuse is how long Token hands out the same token. Pub/Sub's can be almost an hour old.
	reuse = 55 * time.Minute
)

// Claims is what a token says. A zero field is left out, and times are Unix seconds.
type Claims struct {
	Issuer        string `json:"iss,omitempty"`
	Audience      string `json:"aud,omitempty"`
	Subject       string `json:"sub,omitempty"`
	Email         string `json:"email,omitempty"`
	EmailVerified bool   `json:"email_verified,omitempty"`
	IssuedAt      int64  `json:"iat,omitempty"`
	NotBefore     int64  `json:"nbf,omitempty"`
	Expires       int64  `json:"exp,omitempty"`
}

// ClaimsFor returns what Google would say now of a service account.
func ClaimsFor(email, audience string) Claims {
	now := time.Now()
	return Claims{
		Issuer: "https://accounts.google.com", Audience: audience, Subject: "100000000000000000001",
		Email: email, EmailVerified: true, IssuedAt: now.Unix(), Expires: now.Add(lifetime).Unix(),
	}
}

type grant struct{ email, audience string }

type issued struct {
	token string
	at    time.Time
}

// Token returns a good token for a service account: the same one until it is old or the key is rotated.
func (i *Issuer) Token(email, audience string) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if kept, ok := i.tokens[grant{email, audience}]; ok && time.Since(kept.at) < reuse {
		return kept.token, nil
	}
	token, err := sign(i.keys[len(i.keys)-1], ClaimsFor(email, audience))
	if err == nil {
		i.tokens[grant{email, audience}] = issued{token, time.Now()}
	}
	return token, err
}

// Sign returns a token with a good signature, whatever it claims.
func (i *Issuer) Sign(claims Claims) (string, error) { return sign(i.signer(), claims) }

// Forge returns a token that names the present key, but is signed with one that is never served.
func (i *Issuer) Forge(claims Claims) (string, error) {
	other, err := newSigningKey()
	if err != nil {
		return "", err
	}
	other.KeyID = i.signer().KeyID
	return sign(other, claims)
}

func (i *Issuer) signer() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys[len(i.keys)-1]
}

func newSigningKey() (jose.JSONWebKey, error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	return jose.JSONWebKey{Key: private, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"}, err
}

func sign(key jose.JSONWebKey, claims Claims) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return "", fmt.Errorf("sign a token: %w", err)
	}
	return jwt.Signed(signer).Claims(claims).Serialize()
}
