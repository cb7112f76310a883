package web

import (
	"errors"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/gorilla/mux"
	"github.com/lovoo/goka"
	"github.com/lovoo/goka/web/index"
	"github.com/lovoo/goka/web/monitor"
	"github.com/lovoo/goka/web/query"

	"github.com/cmrelay/cmrelay/tables"
)

// gokaPages serves goka's own web UI. Its servers can't let go of a processor, and ours are rebuilt after some
// faults, so they are set up anew for each request.
type gokaPages struct{ replica Replica }

func (g gokaPages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	processors, _ := g.replica.Processors()
	if !namesAProcessor(r.URL.Path, len(processors)) {
		http.NotFound(w, r)
		return
	}
	router := mux.NewRouter()
	router.Handle("/goka/monitor", http.RedirectHandler("/goka/monitor/", http.StatusFound))
	router.Handle("/goka/query", http.RedirectHandler("/goka/query/", http.StatusFound))

	monitors := monitor.NewServer("/goka/monitor", router)
	for _, processor := range processors {
		monitors.AttachProcessor(processor.Goka)
	}
	queries := query.NewServer("/goka/query", router)
	// Attaching fails only for a repeated name.
	_ = queries.AttachSource("routes", g.source(route))
	_ = queries.AttachSource("subscriptions", g.source(terms))

	contents := index.NewServer("/goka", router)
	contents.AddComponent(monitors, "Monitor")
	contents.AddComponent(queries, "Query")
	router.ServeHTTP(w, r)
}

// namesAProcessor is false for a monitor page whose number is out of range, where goka would panic.
func namesAProcessor(page string, count int) bool {
	number, err := strconv.Atoi(path.Base(page))
	if err != nil || !strings.HasPrefix(page, "/goka/monitor/") {
		return true
	}
	return strings.Contains(page, "/processor/") && number < count
}

func (g gokaPages) source(row func(*tables.Subscriptions, string) any) goka.Getter {
	return func(key string) (any, error) {
		subscriptions := g.replica.Subscriptions()
		if subscriptions == nil {
			return nil, errors.New("the tables are not loaded yet")
		}
		return row(subscriptions, key), nil
	}
}

func route(subscriptions *tables.Subscriptions, handle string) any {
	if subscribers := subscriptions.Subscribers(handle); len(subscribers) > 0 {
		return subscribers
	}
	return nil
}

func terms(subscriptions *tables.Subscriptions, id string) any {
	if terms, found := subscriptions.Terms(id); found {
		return terms
	}
	return nil
}
