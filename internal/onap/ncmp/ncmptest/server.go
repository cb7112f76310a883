// Package ncmptest stands in for NCMP's REST API in tests.
//
// It replays the files in testdata, which have the answers of a running NCMP from the ONAP CPS project (Apache-2.0, at
// commit ea66bb8a7b) with a stand-in plugin and made-up devices.
package ncmptest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

//go:embed testdata/rest.jsonl
var captured []byte

//go:embed testdata/rest-faults.jsonl
var capturedFaults []byte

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

// ModuleNames is the request for their names and revisions.
func ModuleNames(handle string) string { return Device(handle) + "/modules" }

// WithLeaf is the request for the cm-handles that have a value in a leaf of NCMP's registry. No answer to it was
// captured, so its form is from NCMP's source.
func WithLeaf(leaf, value string) string {
	return `POST /ncmpInventory/v1/ch/searches {"cmHandleQueryParameters":[{"conditionName":"cmHandleWithCpsPath",` +
		`"conditionParameters":[{"cpsPath":"/dmi-registry/cm-handles[@` + leaf + `='` + value + `']"}]}]}`
}

// Data is the request that reads a device.
func Data(handle string) string {
	return Device(handle) + "/data/ds/ncmp-datastore:passthrough-operational?resourceIdentifier=/"
}

// Server answers on loopback. A request is named by its method, path and query, and by its body unless that is {}.
type Server struct {
	URL string

	mu         sync.Mutex
	bodies     map[string]string
	handlers   map[string]http.HandlerFunc
	asked      map[string]int
	takesToken func(string) bool
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{bodies: map[string]string{}, handlers: map[string]http.HandlerFunc{}, asked: map[string]int{}}
	for line := range bytes.Lines(slices.Concat(captured, capturedFaults)) {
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
	// Only ch-1 was asked for by itself. The others have its modules, and are described as in the search.
	for _, found := range s.Devices() {
		if handle := found["cmHandle"].(string); handle != "ch-1" {
			s.Describe(found, s.CapturedModule())
		}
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
	if r.Method == http.MethodPost && string(query) != "{}" {
		request += " " + string(query)
	}
	s.mu.Lock()
	handler, takesToken := s.handlers[request], s.takesToken
	s.asked[request]++
	s.mu.Unlock()
	username, password, _ := r.BasicAuth()
	handle, isDevice := strings.CutPrefix(r.URL.Path, "/ncmp/v1/ch/")
	handle, _, _ = strings.Cut(handle, "/modules")
	token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case takesToken != nil && (!isBearer || !takesToken(token)):
		w.Header().Set("WWW-Authenticate", "Bearer")
		handler = Answer(http.StatusUnauthorized, "")
	case takesToken == nil && (username != Username || password != Password):
		handler = Answer(http.StatusUnauthorized, "")
	case r.Method == http.MethodPost && (query == nil || r.Header.Get("Content-Type") != "application/json"):
		handler = Answer(http.StatusBadRequest, "")
	case handler == nil && isDevice:
		handler = s.NoSuchHandle(handle)
	case handler == nil:
		handler = http.NotFound
	}
	handler(w, r)
}

// RequireToken has the server take only Bearer tokens, as NCMP does with its login on.
func (s *Server) RequireToken(takes func(token string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takesToken = takes
}

// PluginFails is NCMP's captured answer to a read that the plugin refused.
func (s *Server) PluginFails() http.HandlerFunc {
	return Answer(http.StatusBadGateway, s.Captured(Data("ch-04")))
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
