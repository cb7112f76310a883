package web

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/internal/relay"
)

func TestRoutes(t *testing.T) {
	// It has no brokers, and is never run.
	starting := relay.New(relay.Config{}, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	loopback, anywhere := net.IPv4(127, 0, 0, 1), net.IPv4zero
	credentials := Config{Username: "u", Password: "p", Pprof: true}
	for _, c := range []struct {
		listening net.IP
		cfg       Config
		url       string
		status    int
		body      string
	}{
		{loopback, Config{}, "/", http.StatusOK, "not ready"},
		{loopback, Config{}, "/goka/monitor/", http.StatusOK, "Monitor"},
		{loopback, Config{}, "/goka/monitor/processor/0", http.StatusNotFound, ""},
		{loopback, Config{}, "/goka/monitor/data/view/0", http.StatusNotFound, ""},
		{loopback, Config{}, "/goka/query/routes/0", http.StatusOK, "not loaded yet"},
		{loopback, Config{}, "/debug/pprof/", http.StatusNotFound, ""},
		{anywhere, Config{}, "/healthz", http.StatusOK, "ok"},
		{anywhere, Config{}, "/readyz", http.StatusServiceUnavailable, "connecting"},
		{anywhere, credentials, "/metrics", http.StatusOK, ""},
		{anywhere, credentials, "/actuator/prometheus", http.StatusOK, ""},
		{anywhere, Config{}, "/", http.StatusForbidden, "--http-username"},
		{anywhere, Config{}, "http://:@cmrelay/goka/query/", http.StatusForbidden, ""},
		{anywhere, credentials, "/ncmp/v1/ch/CH-1/data/ds/ncmp-datastore:operational", http.StatusUnauthorized, ""},
		{anywhere, credentials, "/overview/live", http.StatusUnauthorized, ""},
		{anywhere, credentials, "/debug/pprof/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://u:wrong@cmrelay/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://wrong:p@cmrelay/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://u:p@cmrelay/debug/pprof/", http.StatusOK, "heap"},
	} {
		request, response := httptest.NewRequest(http.MethodGet, c.url, nil), httptest.NewRecorder()
		if password, given := request.URL.User.Password(); given {
			request.SetBasicAuth(request.URL.User.Username(), password)
		}
		routes(t.Context(), &net.TCPAddr{IP: c.listening}, c.cfg, starting, prometheus.NewRegistry()).ServeHTTP(response, request)
		if response.Code != c.status || !strings.Contains(response.Body.String(), c.body) {
			t.Errorf("%s on %s: got %d %.200q, want %d %q", c.url, c.listening, response.Code, response.Body, c.status, c.body)
		}
	}
}
