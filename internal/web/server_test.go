package web

import (
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/settings"
)

func TestRoutes(t *testing.T) {
	// It has no brokers, and is never run.
	starting := replica.New(settings.Config{}, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	loopback, anywhere := net.IPv4(127, 0, 0, 1), net.IPv4zero
	login := func(name, password string) settings.Login {
		return settings.Login{Username: name, Password: func() string { return password }}
	}
	credentials := settings.HTTP{Admin: login("u", "p"), ReadOnly: login("r", "q"), Pprof: true}
	const dataSync = "@cmrelay/ncmp/v1/ch/CH-1/data-sync"
	for _, c := range []struct {
		listening net.IP
		cfg       settings.HTTP
		url       string
		status    int
		body      string
	}{
		{loopback, settings.HTTP{}, "/", http.StatusOK, "not ready"},
		{loopback, settings.HTTP{}, "/goka/monitor/", http.StatusOK, "Monitor"},
		{loopback, settings.HTTP{}, "/goka/monitor/processor/0", http.StatusNotFound, ""},
		{loopback, settings.HTTP{}, "/goka/monitor/data/view/0", http.StatusNotFound, ""},
		{loopback, settings.HTTP{}, "/goka/query/routes/0", http.StatusOK, "not loaded yet"},
		{loopback, settings.HTTP{}, "/debug/pprof/", http.StatusNotFound, ""},
		{anywhere, settings.HTTP{}, "/healthz", http.StatusOK, "ok"},
		{anywhere, settings.HTTP{}, "/readyz", http.StatusServiceUnavailable, "connecting"},
		{anywhere, credentials, "/metrics", http.StatusOK, ""},
		{anywhere, credentials, "/actuator/prometheus", http.StatusOK, ""},
		{anywhere, settings.HTTP{}, "/", http.StatusForbidden, "--http-username"},
		{anywhere, settings.HTTP{}, "http://:@cmrelay/goka/query/", http.StatusForbidden, ""},
		{anywhere, credentials, "/ncmp/v1/ch/CH-1/data/ds/ncmp-datastore:operational", http.StatusUnauthorized, ""},
		{anywhere, credentials, "/overview/live", http.StatusUnauthorized, ""},
		{anywhere, credentials, "/debug/pprof/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://u:wrong@cmrelay/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://wrong:p@cmrelay/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://u:p@cmrelay/debug/pprof/", http.StatusOK, "heap"},
		{anywhere, credentials, "PUT http://u:p" + dataSync, http.StatusBadRequest, "dataSyncEnabled"},
		{anywhere, credentials, "PUT http://r:q" + dataSync, http.StatusForbidden, "only read"},
		{anywhere, credentials, "POST http://r:q" + dataSync, http.StatusForbidden, "only read"},
		{anywhere, credentials, "POST http://r:q@cmrelay/device/verify", http.StatusForbidden, "only read"},
		{anywhere, credentials, "POST http://u:p@cmrelay/device/verify", http.StatusNotFound, "data sync is off"},
		{anywhere, credentials, "http://u:p@cmrelay/device/verify", http.StatusMethodNotAllowed, ""},
		{anywhere, credentials, "/query.csv?filter=/p", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://r:q@cmrelay/query.csv?filter=/p[", http.StatusBadRequest, "not valid"},
		{anywhere, credentials, "http://r:q@cmrelay/query.csv?filter=/p", http.StatusServiceUnavailable, "connecting"},
		{anywhere, credentials, "PUT http://u:q" + dataSync, http.StatusUnauthorized, ""},
		{anywhere, credentials, "PUT http://r:p" + dataSync, http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://r:q@cmrelay/debug/pprof/", http.StatusForbidden, "only read"},
		{anywhere, credentials, "http://r:q@cmrelay/%64ebug/pprof/", http.StatusForbidden, "only read"},
		{anywhere, credentials, "http://r:q@cmrelay/goka/monitor/", http.StatusOK, "Monitor"},
		{anywhere, credentials, "POST http://r:q@cmrelay/", http.StatusOK, "not ready"},
		{anywhere, settings.HTTP{ReadOnly: login("r", "q")}, "http://r:q@cmrelay/", http.StatusOK, "not ready"},
		{anywhere, settings.HTTP{ReadOnly: login("r", "q")}, "PUT http://:" + dataSync, http.StatusUnauthorized, ""},
	} {
		method, url, found := strings.Cut(c.url, " ")
		if !found {
			method, url = http.MethodGet, c.url
		}
		request, response := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		if password, given := request.URL.User.Password(); given {
			request.SetBasicAuth(request.URL.User.Username(), password)
		}
		routes(t.Context(), &net.TCPAddr{IP: c.listening}, c.cfg, starting, prometheus.NewRegistry()).ServeHTTP(response, request)
		if response.Code != c.status || !strings.Contains(response.Body.String(), c.body) {
			t.Errorf("%s on %s: got %d %.200q, want %d %q", c.url, c.listening, response.Code, response.Body, c.status, c.body)
		}
	}
}
