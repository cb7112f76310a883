package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"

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
		username, password, _ := r.BasicAuth()
		switch {
		case cfg.Username == "" || cfg.Password == "":
			http.Error(w, "This page needs credentials, and none are configured: set --http-username and --http-password-file.", http.StatusForbidden)
		case same(username, cfg.Username)&same(password, cfg.Password) == 0:
			w.Header().Set("WWW-Authenticate", `Basic realm="cmrelay", charset="UTF-8"`)
			http.Error(w, "This page needs a user name and password.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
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
