// Package overview is the page at "/": is it keeping up, and why didn't a client get a change?
package overview

import (
	"context"
	"embed"
	"fmt"
	"html/template"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/cmrelay/cmrelay/internal/cache"
	"github.com/cmrelay/cmrelay/internal/replica"
)

//go:embed *.html overview.css overview.js icon.svg
var files embed.FS

const (
	maxFormBytes = 512 << 10
	// The pages show other people's text, so nothing but our own files may run or load.
	contentPolicy = "default-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

	exampleEvent = `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"edit":[
  {"operation":"replace","target":"/p","value":{"c1":{"speed":100},"c3":{"speed":10}}}
]}}}}}`
)

// Page serves the overview of one replica.
type Page struct {
	replica   *replica.Replica
	templates *template.Template
	pulse     pulse
	surveyor  surveyor
}

// New makes the page. It samples the replica's figures until ctx ends.
func New(ctx context.Context, replica *replica.Replica) *Page {
	p := &Page{replica: replica, surveyor: surveyor{cfg: replica.Config()}}
	numbers := message.NewPrinter(language.English)
	p.templates = template.Must(template.New("").Funcs(template.FuncMap{
		"count": func(n int) string { return numbers.Sprint(n) },
		"total": func(n int64) string { return numbers.Sprint(n) },
		"round": func(n float64) string { return numbers.Sprint(int64(math.Round(n))) },
		"delay": func(seconds float64) string {
			if seconds < 10 {
				return numbers.Sprintf("%.0f ms", seconds*1000)
			}
			return (time.Duration(seconds) * time.Second).String()
		},
		"ago":     func(t time.Time) string { return time.Since(t).Round(time.Second).String() + " ago" },
		"clock":   func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"brief":   func(text string) string { return fmt.Sprintf("%.300s", strings.ToValidUTF8(text, "\uFFFD")) },
		"indent":  func(text []byte) string { shown, _ := indent(text); return shown },
		"segment": url.PathEscape,
		"plus":    func(a, b int) int { return a + b },
		"minus":   func(a, b int) int { return a - b },
	}).ParseFS(files, "*.html"))
	go p.pulse.run(ctx, replica.State)
	return p
}

// Mount adds the page's routes.
func (p *Page) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", p.whole)
	mux.HandleFunc("POST /{$}", p.whole)
	mux.HandleFunc("GET /overview/live", func(w http.ResponseWriter, r *http.Request) {
		p.render(w, "live", view{Live: p.live(field(r, "q"))})
	})
	for route, file := range map[string]string{"/overview/overview.css": "overview.css", "/overview/overview.js": "overview.js", "/favicon.ico": "icon.svg"} {
		mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, file) })
	}
}

type view struct {
	Live          live
	Search        string
	Subscriptions listing
	Query         cache.Query
	Device        *device
	Event, Client string
	Explanation   *explanation
}

func field(r *http.Request, name string) string { return strings.TrimSpace(r.FormValue(name)) }

func (p *Page) whole(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		http.Error(w, fmt.Sprintf("The form can't be read: %v. Its limit is %d KiB; cmrelay explain takes larger events.", err, maxFormBytes>>10), http.StatusBadRequest)
		return
	}
	v := view{
		Live: p.live(field(r, "q")), Search: field(r, "q"), Event: exampleEvent, Client: field(r, "client"),
		Query: cache.Query{Handle: field(r, "handle"), Path: field(r, "path"), Descendants: true},
	}
	if r.Method == http.MethodPost {
		v.Event = strings.TrimPrefix(field(r, "event"), "\ufeff")
	}
	if all := p.replica.Subscriptions(); all != nil {
		page, _ := strconv.Atoi(field(r, "page")) // else the first
		v.Subscriptions = list(all, v.Search, page)
		if r.Method == http.MethodPost {
			v.Explanation = p.explain(all, v.Query.Handle, v.Event, v.Client)
		} else if v.Query.Handle != "" {
			v.Device = p.device(r.Context(), all, v.Query)
		}
	}
	p.render(w, "page", v)
}

func (p *Page) render(w http.ResponseWriter, name string, v view) {
	var page strings.Builder
	if err := p.templates.ExecuteTemplate(&page, name, v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("Cache-Control", "no-store")
	_, _ = fmt.Fprint(w, page.String())
}
