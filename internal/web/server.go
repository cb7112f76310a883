// Package web serves a replica's health, metrics and pages.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/web/pages"
)

// Serve answers requests on the listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, cfg settings.HTTP, replica *replica.Replica, metrics prometheus.Gatherer, log *slog.Logger) error {
	log.Info("listening", "address", listener.Addr().String(), "https", cfg.TLS != nil)
	if !isLoopback(listener.Addr()) && !hasLogins(cfg) {
		log.Warn("only health and metrics are served: the pages need --http-username and a password on any address but loopback")
	}
	if !hasLibraries() {
		log.Info("goka's pages load their libraries from the internet: to embed them, build with make where npm is installed")
	}
	server := &http.Server{
		Handler:           routes(ctx, listener.Addr(), cfg, replica, metrics),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	if cfg.TLS != nil {
		listener = tls.NewListener(listener, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return cfg.TLS(), nil }})
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

func routes(ctx context.Context, address net.Addr, cfg settings.HTTP, replica *replica.Replica, metrics prometheus.Gatherer) http.Handler {
	guarded := http.NewServeMux()
	pages.New(ctx, replica).Mount(guarded)
	guarded.Handle("GET /goka/", amended(gokaPages{replica}))
	guarded.HandleFunc("GET /goka/libraries/{file}", serveLibrary)
	guarded.HandleFunc("PUT /ncmp/v1/ch/{id}/data-sync", ncmp{replica}.setDataSync)
	guarded.HandleFunc("GET /ncmp/v1/ch/{id}/data/ds/{datastore}", ncmp{replica}.read)
	guarded.HandleFunc("GET /ncmp/v1/ch/{id}/data/ds/{datastore}/query", ncmp{replica}.query)
	guarded.HandleFunc("GET /ncmp/v1/ch/{id}/state", ncmp{replica}.state)
	if cfg.Pprof {
		guarded.HandleFunc("/debug/pprof/", pprof.Index)
		guarded.HandleFunc("/debug/pprof/profile", pprof.Profile)
		guarded.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		guarded.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}

	all := http.NewServeMux()
	all.HandleFunc("GET /healthz", probe(func() error { return nil }))
	all.HandleFunc("GET /readyz", probe(replica.Ready))
	scrape := promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})
	all.Handle("GET /metrics", scrape)
	all.Handle("GET /actuator/prometheus", scrape)
	all.Handle("/", guard(address, cfg, guarded))
	return all
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
