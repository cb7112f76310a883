package security

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka/security/oauthtest"
)

func logIn(t *testing.T, secret string, cfg OAuth) func() (string, error) {
	mechanism := must(new(Files).SASL(Login{Mechanism: "oauthbearer", Username: "relay", Password: Password{Text: secret}, OAuth: cfg}))
	return func() (string, error) {
		_, sent, err := mechanism.Authenticate(t.Context(), "")
		return string(sent), err
	}
}

func TestLoginsShareOneToken(t *testing.T) {
	server := oauthtest.Start(t, "s3cret &=", time.Hour)
	login := logIn(t, "s3cret &=", OAuth{TokenURL: server.URL, CA: Store{File: server.CAFile}, Scope: "a b", Audience: "c", Extensions: []string{"site=west"}})
	var logins sync.WaitGroup
	for range 20 {
		logins.Go(func() {
			sent, err := login()
			if err != nil {
				t.Error(err)
				return
			}
			claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(sent, ".")[1])
			if !strings.Contains(sent, "\x01site=west\x01") || !strings.Contains(string(claims), `"sub":"relay","scope":"a b","aud":"c"`) {
				t.Errorf("sent %q with %s", sent, claims)
			}
		})
	}
	if logins.Wait(); server.Issued.Load() != 1 {
		t.Errorf("%d tokens were issued", server.Issued.Load())
	}
}

func TestATokenIsUsedUntilItExpiresWhileItsRenewalFails(t *testing.T) {
	server := oauthtest.Start(t, "old", time.Hour)
	source := &tokens{
		cfg: OAuth{TokenURL: server.URL}, secret: func() string { return "old" },
		tls: must(new(Files).TLS(Store{File: server.CAFile}, Store{}, Store{}, "")),
	}
	first := must(source.get(t.Context()))
	server.SetSecret("new")
	source.renewal = time.Time{}
	if token, err := source.get(t.Context()); token != first || err != nil {
		t.Errorf("got %q and %v, want the first token", token, err)
	}
	source.mu.Lock()
	source.expiry = time.Time{}
	source.mu.Unlock()
	if _, err := source.get(t.Context()); err == nil {
		t.Error("an expired token was used")
	}
}

func TestTheTokenEndpointsFailuresAreNamedWithoutTheSecret(t *testing.T) {
	server := oauthtest.Start(t, "other", time.Hour)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	redirecting := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer redirecting.Close()
	for want, cfg := range map[string]OAuth{
		"401 Unauthorized, invalid_client": {TokenURL: server.URL + "?key=s3cret", CA: Store{File: server.CAFile}},
		"certificate":                      {TokenURL: server.URL},
		"307":                              {TokenURL: redirecting.URL},
	} {
		_, err := logIn(t, "s3cret", cfg)()
		if text, _ := errors.AsType[TokenError](err); !strings.Contains(string(text), want) || strings.Contains(string(text), "s3cret") {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}
