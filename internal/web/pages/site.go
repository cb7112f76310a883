// Package pages is what an operator sees in a browser: is it keeping up, can a copy be trusted, and why didn't a client get a change?
package pages

import (
	"bytes"
	"context"
	"embed"
	"html/template"
	"net/http"
	"strings"

	"github.com/cmrelay/cmrelay/codecs/audit"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/admin/deadletters"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/settings"
)

//go:embed templates assets
var files embed.FS

// The pages show other people's text, so nothing but our own files may run or load.
const contentPolicy = "default-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// Site serves the pages of one replica.
type Site struct {
	replica      *replica.Replica
	cfg          settings.Config
	templates    *template.Template
	sampler      sampler
	clusterState asked[clusterState]
	suspensions  asked[[]delivery.Suspension]
	letters      asked[deadletters.Recent]
	changes      asked[[]audit.Entry]
	cache        asked[*diagnose.Cache]
	copies       askedEach[device.Scope, admin.CopyState]
	consumers    askedEach[string, []diagnose.Consumer]
	queries      queries
}

// New makes the pages. It samples the replica's figures until ctx ends.
func New(ctx context.Context, replica *replica.Replica) *Site {
	s := &Site{replica: replica, cfg: replica.Config()}
	s.templates = template.Must(template.New("").Funcs(formats()).ParseFS(files, "templates/*.html"))
	s.clusterState.ask = func(ctx context.Context, last clusterState) (clusterState, error) {
		return readCluster(ctx, s.cfg, last)
	}
	s.letters.ask = func(ctx context.Context, known deadletters.Recent) (deadletters.Recent, error) {
		return known.Update(ctx, s.cfg, listedLetters)
	}
	s.suspensions.ask = func(ctx context.Context, _ []delivery.Suspension) ([]delivery.Suspension, error) {
		return admin.ReadSuspensions(ctx, s.cfg)
	}
	s.changes.ask = func(ctx context.Context, _ []audit.Entry) ([]audit.Entry, error) { return readChanges(ctx, s.cfg) }
	s.cache.ask = func(ctx context.Context, _ *diagnose.Cache) (*diagnose.Cache, error) {
		if tables := replica.Subscriptions(); tables == nil || tables.Synced() == 0 {
			return nil, nil
		}
		return new(diagnose.ReadCache(ctx, s.cfg)), nil
	}
	s.copies.ask, s.consumers.ask = s.readCopy, s.readConsumers
	s.queries.turns, s.queries.runs = make(chan struct{}, queriesAtOnce), map[question]*run{}
	go s.sampler.run(ctx, s.cfg.Names, replica.State)
	return s
}

// Mount adds the pages' routes. Ids are parameters, since a path can't hold every id.
func (s *Site) Mount(mux *http.ServeMux) {
	for route, show := range map[string]func(*visit){
		"GET /{$}": s.home, "GET /overview/live": s.overview,
		"GET /clients": s.clients, "GET /client": s.client,
		"GET /subscriptions": s.subscriptions, "GET /subscription": s.subscription,
		"GET /devices": s.devices, "GET /device": s.device, "POST /device/verify": s.verify, "GET /query": s.query,
		"GET /dead-letters": s.deadLetters, "GET /dead-letter": s.deadLetter,
		"GET /explain": s.explain, "POST /explain": s.explain, "POST /{$}": s.explain,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, show) })
	}
	mux.HandleFunc("GET /query.csv", s.download)
	mux.HandleFunc("GET /dead-letter/value", s.deadLetterValue)
	for route, file := range map[string]string{"/overview/overview.css": "pages.css", "/overview/overview.js": "refresh.js", "/favicon.ico": "icon.svg"} {
		mux.HandleFunc("GET "+route, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "assets/"+file) })
	}
}

// visit is one request, and the page that answers it.
type visit struct {
	request *http.Request
	tables  *routing.Subscriptions // empty while the replica has none
	status  int

	Config   settings.Config
	NotReady error
	// Section is the entry of the menu under which the page stands.
	Section, Title string
	// Still is set for a page that doesn't refresh itself.
	Still   bool
	Content template.HTML

	template string
	data     any
}

func (v *visit) field(name string) string { return strings.TrimSpace(v.request.FormValue(name)) }

// id is a field that may start or end with a space.
func (v *visit) id(name string) string { return v.request.FormValue(name) }

func (v *visit) show(section, title, template string, data any) {
	v.Section, v.Title, v.template, v.data = section, title, template, data
}

// refuse shows a page that has only a notice.
func (v *visit) refuse(status int, section, notice string) {
	v.status = status
	v.show(section, http.StatusText(status), "refusal", notice)
}

func (s *Site) serve(w http.ResponseWriter, r *http.Request, show func(*visit)) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	v := &visit{request: r, tables: s.replica.Subscriptions(), status: http.StatusOK, Config: s.cfg, NotReady: s.replica.Ready()}
	if v.tables == nil {
		v.tables = routing.NewSubscriptions(s.cfg.ListKeys)
	}
	show(v)
	var content, page bytes.Buffer
	err := s.templates.ExecuteTemplate(&content, v.template, v.data)
	if v.Content = template.HTML(content.String()); err == nil { //nolint:gosec // A template has escaped it.
		err = s.templates.ExecuteTemplate(&page, "frame", v)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	// A browser can go back to the answer to a form only if it may keep it.
	if w.Header().Set("Cache-Control", "no-store"); r.Method == http.MethodPost {
		w.Header().Set("Cache-Control", "private, max-age=0")
	}
	w.WriteHeader(v.status)
	_, _ = page.WriteTo(w)
}

// home also shows a device or a search, so that saved links to /?handle= and /?q= keep working.
func (s *Site) home(v *visit) {
	switch query := v.request.URL.Query(); {
	case query.Get("handle") != "":
		s.device(v)
	case query.Has("q") || query.Has("page"):
		s.subscriptions(v)
	default:
		s.overview(v)
	}
}
