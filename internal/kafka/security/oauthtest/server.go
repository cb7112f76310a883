// Package oauthtest is a token endpoint on loopback, for tests.
package oauthtest

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

// Scope is the scope that the tests' brokers require.
const Scope = "kafka"

// Server gives unsigned JWTs by the client credentials grant, to any client id that comes with the secret.
type Server struct {
	URL, CAFile string
	// Issued and Refused count the requests.
	Issued, Refused atomic.Int64

	lifetime time.Duration
	secret   atomic.Value
}

// Start serves HTTPS until the test ends.
func Start(t testing.TB, secret string, lifetime time.Duration) *Server {
	s := &Server{lifetime: lifetime, CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	s.SetSecret(secret)
	server := httptest.NewTLSServer(http.HandlerFunc(s.serve))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/token"
	if err := os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return s
}

// SetSecret replaces the secret. Tokens that were issued stay good.
func (s *Server) SetSecret(secret string) { s.secret.Store(secret) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	id, secret, _ := r.BasicAuth()
	if secret, _ = url.QueryUnescape(secret); secret != s.secret.Load() || r.FormValue("grant_type") != "client_credentials" {
		s.Refused.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
		// Some endpoints repeat what they were sent.
		_ = json.NewEncoder(w).Encode(map[string]string{"error": "invalid_client", "error_description": secret + r.FormValue("client_secret")})
		return
	}
	claims := fmt.Sprintf(`{"sub":%q,"scope":%q,"aud":%q,"jti":"%d","exp":%d}`,
		id, r.FormValue("scope"), r.FormValue("audience"), s.Issued.Add(1), time.Now().Add(s.lifetime+time.Second).Unix())
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"none"}`)) + "." + encode([]byte(claims)) + "."
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, token, s.lifetime.Seconds())
}
