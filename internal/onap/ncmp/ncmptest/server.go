// Package ncmptest stands in for NCMP's REST API in tests.
//
// It replays testdata/rest.jsonl, which has the answers of a running NCMP from the ONAP CPS project (Apache-2.0, at
// commit ea66bb8a7b) with a stand-in plugin and made-up devices.
package ncmptest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

//go:embed testdata/rest.jsonl
var captured []byte

// The login, the captured plugin's name, and the requests that tests most often change.
const (
	Username = "cpsuser"
	Password = "pa55 w:rd"
	Plugin   = "http://127.0.0.1:8783"

	Search = "POST /ncmpInventory/v1/ch/searchCmHandles"
)

// Device is the request for a cm-handle.
func Device(handle string) string { return "GET /ncmp/v1/ch/" + handle }

// Modules is the request for a cm-handle's modules.
func Modules(handle string) string { return Device(handle) + "/modules/definitions" }

// Data is the request that reads a device.
func Data(handle string) string {
	return Device(handle) + "/data/ds/ncmp-datastore:passthrough-operational?resourceIdentifier=/"
}

// Server answers on loopback. A request is named by its method, path and query.
type Server struct {
	URL string

	mu       sync.Mutex
	bodies   map[string]string
	handlers map[string]http.HandlerFunc
	asked    map[string]int
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{bodies: map[string]string{}, handlers: map[string]http.HandlerFunc{}, asked: map[string]int{}}
	for line := range bytes.Lines(captured) {
		var exchange struct {
			Request string
			Status  int
			Body    json.RawMessage
		}
		if err := json.Unmarshal(line, &exchange); err != nil {
			t.Fatal(err)
		}
		// The captured search has private properties. They are sent unasked, to show that cmrelay drops them.
		request := strings.TrimSuffix(exchange.Request, "?outputDmiProperties=true")
		s.bodies[request], s.handlers[request] = string(exchange.Body), Answer(exchange.Status, string(exchange.Body))
	}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := r.Method + " " + r.URL.EscapedPath()
	if r.URL.RawQuery != "" {
		request += "?" + strings.NewReplacer("%3A", ":", "%2F", "/").Replace(r.URL.RawQuery)
	}
	var query json.RawMessage
	_ = json.NewDecoder(r.Body).Decode(&query)
	s.mu.Lock()
	handler := s.handlers[request]
	s.asked[request]++
	s.mu.Unlock()
	username, password, _ := r.BasicAuth()
	handle, isDevice := strings.CutPrefix(r.URL.Path, "/ncmp/v1/ch/")
	switch {
	case username != Username || password != Password:
		handler = Answer(http.StatusUnauthorized, "")
	case r.Method == http.MethodPost && (string(query) != "{}" || r.Header.Get("Content-Type") != "application/json"):
		handler = Answer(http.StatusBadRequest, "")
	case handler == nil && isDevice:
		handler = s.NoSuchHandle(handle)
	case handler == nil:
		handler = http.NotFound
	}
	handler(w, r)
}

// NoSuchHandle is NCMP's captured 404, for another id.
func (s *Server) NoSuchHandle(handle string) http.HandlerFunc {
	return Answer(http.StatusNotFound, strings.Replace(s.Captured(Device("nope")), "nope", handle, 1))
}

// Captured is the body with which NCMP answered a request.
func (s *Server) Captured(request string) string { return s.bodies[request] }

// On changes the answer to a request.
func (s *Server) On(request string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[request] = handler
}

// Asked counts how often a request has come.
func (s *Server) Asked(request string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[request]
}

// Answer gives a whole answer.
func Answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

// OK gives a whole answer with the status 200.
func OK(body string) http.HandlerFunc { return Answer(http.StatusOK, body) }

// CutAfter sends the start of an answer, and drops the connection.
func CutAfter(start string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		OK(start)(w, r)
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

// StallAfter sends the start of an answer, or not even its headers if that is empty, and waits for the client to leave.
func StallAfter(start string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if start != "" {
			OK(start)(w, r)
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}
}
