package web

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lovoo/goka"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/cmrelay/cmrelay/processor"
	"github.com/cmrelay/cmrelay/tables"
)

// starting is a replica that has not reached Kafka yet.
type starting struct{ Replica }

func (starting) Ready() error                                      { return errors.New("waiting for the topic x") }
func (starting) Processors() ([]processor.Processor, []*goka.View) { return nil, nil }
func (starting) Subscriptions() *tables.Subscriptions              { return nil }

func TestRoutes(t *testing.T) {
	loopback, anywhere := net.IPv4(127, 0, 0, 1), net.IPv4zero
	credentials := Config{Username: "u", Password: "p", Pprof: true}
	for _, c := range []struct {
		listening net.IP
		cfg       Config
		url       string
		status    int
		body      string
	}{
		{loopback, Config{}, "/", http.StatusOK, "cmrelay"},
		{loopback, Config{}, "/goka/monitor/", http.StatusOK, "Monitor"},
		{loopback, Config{}, "/goka/monitor/processor/0", http.StatusNotFound, ""},
		{loopback, Config{}, "/goka/monitor/data/view/0", http.StatusNotFound, ""},
		{loopback, Config{}, "/goka/query/routes/0", http.StatusOK, "not loaded yet"},
		{loopback, Config{}, "/debug/pprof/", http.StatusNotFound, ""},
		{anywhere, Config{}, "/healthz", http.StatusOK, "ok"},
		{anywhere, Config{}, "/readyz", http.StatusServiceUnavailable, "the topic x"},
		{anywhere, credentials, "/metrics", http.StatusOK, ""},
		{anywhere, credentials, "/actuator/prometheus", http.StatusOK, ""},
		{anywhere, Config{}, "/", http.StatusForbidden, "--http-username"},
		{anywhere, Config{}, "http://:@cmrelay/goka/query/", http.StatusForbidden, ""},
		{anywhere, credentials, "/debug/pprof/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://u:wrong@cmrelay/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://wrong:p@cmrelay/", http.StatusUnauthorized, ""},
		{anywhere, credentials, "http://u:p@cmrelay/debug/pprof/", http.StatusOK, "heap"},
	} {
		request, response := httptest.NewRequest(http.MethodGet, c.url, nil), httptest.NewRecorder()
		if password, given := request.URL.User.Password(); given {
			request.SetBasicAuth(request.URL.User.Username(), password)
		}
		routes(&net.TCPAddr{IP: c.listening}, c.cfg, starting{}, prometheus.NewRegistry()).ServeHTTP(response, request)
		if response.Code != c.status || !strings.Contains(response.Body.String(), c.body) {
			t.Errorf("%s on %s: got %d %.200q, want %d %q", c.url, c.listening, response.Code, response.Body, c.status, c.body)
		}
	}
}
