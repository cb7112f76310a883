package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"strings"

	"github.com/cmrelay/cmrelay/internal/settings"
)

// guard asks for credentials unless the server listens on loopback alone. It goes by the listener's address and not
// the peer's, because a proxy in the same pod makes every peer look local.
func guard(address net.Addr, cfg settings.HTTP, next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	if isLoopback(address) {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !hasLogins(cfg):
			http.Error(w, "This page needs credentials, and none are configured: set --http-username and --http-password-file.", http.StatusForbidden)
		case isFrom(r, cfg.Admin):
			next.ServeHTTP(w, r)
		case !isFrom(r, cfg.ReadOnly):
			w.Header().Set("WWW-Authenticate", `Basic realm="cmrelay", charset="UTF-8"`)
			http.Error(w, "This page needs a user name and password.", http.StatusUnauthorized)
		case onlyReads(r):
			next.ServeHTTP(w, r)
		default:
			http.Error(w, "This user may only read.", http.StatusForbidden)
		}
	})
}

func hasLogins(cfg settings.HTTP) bool {
	return cfg.Admin.Username != "" || cfg.ReadOnly.Username != ""
}

func isFrom(r *http.Request, login settings.Login) bool {
	username, password, _ := r.BasicAuth()
	return login.Username != "" && same(username, login.Username)&same(password, login.Password()) == 1
}

// onlyReads allows the form that explains an event and stores nothing. It refuses the profiles, because
// taking one slows the replica.
func onlyReads(r *http.Request) bool {
	if r.Method == http.MethodPost {
		return r.URL.Path == "/explain" || r.URL.Path == "/"
	}
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && !strings.HasPrefix(r.URL.Path, "/debug/")
}

func isLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// same is 1 for equal texts, in a time that tells nothing of their contents.
func same(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}
