package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"

	"github.com/gorilla/mux"
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/web/index"
	"github.com/lovoo/goka/web/monitor"
	"github.com/lovoo/goka/web/query"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// gokaPages serves goka's own web UI. Its servers can't let go of a processor, and ours are rebuilt after some
// faults, so they are set up anew for each request.
type gokaPages struct{ replica *replica.Replica }

func (g gokaPages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	processors, views := g.replica.Processors()
	if number, err := strconv.Atoi(path.Base(r.URL.Path)); err == nil && strings.HasPrefix(r.URL.Path, "/goka/monitor/") {
		count := map[string]int{"processor": len(processors), "view": len(views)}[path.Base(path.Dir(r.URL.Path))]
		if number < 0 || number >= count { // goka would panic
			http.NotFound(w, r)
			return
		}
		switch path.Dir(r.URL.Path) {
		case "/goka/monitor/data/processor":
			_ = json.NewEncoder(w).Encode(g.processorStats(r.Context(), processors[number]))
			return
		case "/goka/monitor/data/view":
			_ = json.NewEncoder(w).Encode(g.viewStats(r.Context(), views[number]))
			return
		}
	}
	router := mux.NewRouter().SkipClean(true) // a key may hold slashes
	router.Handle("/goka/monitor", http.RedirectHandler("/goka/monitor/", http.StatusFound))
	for _, start := range []string{"/goka/query", "/goka/query/"} { // goka would choose the first source by name.
		router.Handle(start, http.RedirectHandler("/goka/query/routes", http.StatusFound))
	}

	monitors := monitor.NewServer("/goka/monitor", router)
	for _, p := range processors {
		monitors.AttachProcessor(p.Goka)
	}
	for _, view := range views {
		monitors.AttachView(view)
	}
	queries := query.NewServer("/goka/query", router, query.WithHumanizer(query.HumanizerFunc(readable)))
	// Attaching fails only for a repeated name.
	_ = queries.AttachSource("routes", g.source(route))
	_ = queries.AttachSource("subscriptions", g.source(terms))
	_ = queries.AttachSource("devices", g.source(devices))
	_ = queries.AttachSource("tree", func(handle string) (any, error) { return g.cached(r.Context(), handle) })

	contents := index.NewServer("/goka", router)
	contents.AddComponent(monitors, "Monitor")
	contents.AddComponent(queries, "Query")
	router.ServeHTTP(w, r)
}

// phoneStyle has goka's tables scroll by themselves. On a wider page, a phone would put the notice of stale figures out of sight.
const phoneStyle = `<style>@media (max-width: 991px) {
  body { overflow-wrap: anywhere; }
  body > .row { margin: 0; }
  .table { display: block; overflow-x: auto; white-space: nowrap; }
}</style>`

// amended changes the output of goka's templates, since they can't be replaced. Its pages get a link back, a notice of
// stale figures, a query box that takes any key, a phone's width, and our copies of their libraries.
func amended(pages http.Handler) http.Handler {
	changes := strings.NewReplacer(
		`<a class="navbar-brand" href="#" onClick="history.back()">Back</a>`, `<a class="navbar-brand" href="/">← cmrelay</a>`,
		`+ search.value;`, `+ encodeURIComponent(search.value);`,
		`</head>`, phoneStyle+`</head>`,
		`</body>`, `<script src="/overview/overview.js" defer></script></body>`)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page := httptest.NewRecorder()
		pages.ServeHTTP(page, r)
		maps.Copy(w.Header(), page.Header())
		w.WriteHeader(page.Code)
		text := page.Body.String()
		if hasLibraries() {
			text = stockLinks.ReplaceAllLiteralString(text, ownLinks)
		}
		_, _ = changes.WriteString(w, text)
	})
}

// readable leaves escaping to goka's template, so that a filter shows as it was written.
func readable(row any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(row)
	return text.String(), err
}

func (g gokaPages) source(row func(*routing.Subscriptions, string) any) goka.Getter {
	return func(key string) (any, error) {
		subscriptions := g.replica.Subscriptions()
		if subscriptions == nil {
			return nil, errors.New("the tables are not loaded yet")
		}
		return row(subscriptions, key), nil
	}
}

func route(subscriptions *routing.Subscriptions, handle string) any {
	handle = subscriptions.Handle(handle)
	row := struct {
		Subscribers []routing.Subscriber `json:"subscribers,omitempty"`
		DataSync    bool                 `json:"dataSyncEnabled,omitempty"`
	}{subscriptions.Subscribers(handle), subscriptions.DataSync([]byte(handle)) != 0}
	if row.Subscribers == nil && !row.DataSync {
		return nil
	}
	return row
}

// devices takes any target, such as a region.
func devices(subscriptions *routing.Subscriptions, target string) any {
	const shown = 100
	var row struct {
		Count int                `json:"deviceCount"`
		First []inventory.Public `json:"devices"`
	}
	for handle, facts := range subscriptions.DevicesOf(target) {
		if row.Count++; row.Count <= shown {
			row.First = append(row.First, facts.Public(handle))
		}
	}
	if row.Count == 0 {
		return nil
	}
	return row
}

func terms(subscriptions *routing.Subscriptions, id string) any {
	if terms, found := subscriptions.Terms(id); found {
		return terms
	}
	return nil
}

// maxTreeBytes bounds a tree on goka's page, which holds several copies of it.
const maxTreeBytes = 1 << 20

func (g gokaPages) cached(ctx context.Context, handle string) (any, error) {
	reading, err := g.replica.ReadCache(ctx, device.Query{Handle: handle, Window: tree.Window{Bytes: maxTreeBytes}})
	if errors.Is(err, tree.ErrNotFound) {
		return nil, nil
	} else if reading.Rest.More {
		return nil, fmt.Errorf("the tree is larger than this page's limit of %d MiB: see the device's page, or cmrelay cache get", maxTreeBytes>>20)
	}
	return json.RawMessage(reading.Node), err
}
