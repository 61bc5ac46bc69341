package issuer_test

import (
	"net/http"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/topicferry/topicferry/internal/sandbox/issuer"
	"github.com/topicferry/topicferry/internal/sandbox/rig"
)

const (
	account  = "push@sandbox.iam.gserviceaccount.com"
	audience = "https://ferry.example.com/"
)

func TestAnIndependentVerifierJudgesTheTokens(t *testing.T) {
	keys, err := issuer.Start()
	rig.Must(t, err)
	defer keys.Close()
	must := func(token string, err error) string {
		t.Helper()
		rig.Must(t, err)
		return token
	}
	want := func(what, token string, good bool) {
		t.Helper()
		ctx := oidc.ClientContext(t.Context(), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}})
		verifier := oidc.NewVerifier("https://accounts.google.com", oidc.NewRemoteKeySet(ctx, keys.KeysURL()), &oidc.Config{ClientID: audience})
		var claims issuer.Claims
		verified, err := verifier.Verify(ctx, token)
		if err == nil {
			err = verified.Claims(&claims)
		}
		if (claims.Email == account && claims.EmailVerified) != good {
			t.Errorf("%s: got %+v, %v; want it to pass: %v", what, claims, err, good)
		}
	}

	first := must(keys.Token(account, audience))
	want("good", first, true)
	if keys.Fetches() != 1 {
		t.Errorf("counted %d fetches, want 1", keys.Fetches())
	}
	claims := issuer.ClaimsFor(account, audience)
	want("forged", must(keys.Forge(claims)), false)
	want("signed", must(keys.Sign(claims)), true)
	claims.Expires = claims.IssuedAt - 1
	want("expired", must(keys.Sign(claims)), false)

	must("", keys.Rotate())
	want("before the rotation", first, true)
	keys.Retire()
	want("of a retired key", first, false)
	second := must(keys.Token(account, audience))
	want("after the rotation", second, true)
	keys.SetDown(true)
	want("in an outage", second, false)
}
