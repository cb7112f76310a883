package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/replica"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/web"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:  "run",
		Usage: "Run a replica, until SIGTERM or Ctrl-C",
		Description: examples(
			"cmrelay run --brokers kafka:9092",
			"cmrelay run --brokers kafka:9092 --exactly-once --common-topic ''",
			"cmrelay run --config application.yml",
		),
		Flags: allSettingFlags(),
		Action: func(c *cli.Context) error {
			s, err := loadSettings(c)
			if err != nil {
				return err
			}
			listener, err := net.Listen("tcp", s.HTTP.Address)
			if err != nil {
				return fmt.Errorf("%w: choose another address with --http", err)
			}
			log := s.Logger(c.App.ErrWriter)
			s.Secrets.Log = log
			log.Info("starting", "version", version().Version, "brokers", s.Connection.Brokers, "group", s.Names.Group, "exactlyOnce", s.ExactlyOnce)
			for _, warning := range s.Warnings {
				log.Warn("a setting is ignored", "detail", warning)
			}
			return newServer(s, listener, log).run(c.Context)
		},
	}
}

// server is a replica and its web server.
type server struct {
	*replica.Replica
	serve func(context.Context) error
}

func newServer(s *settings.Settings, listener net.Listener, log *slog.Logger) server {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r := replica.New(s.Config, log, metrics)
	return server{r, func(ctx context.Context) error { return web.Serve(ctx, listener, s.HTTP, r, metrics, log) }}
}

func (r server) run(ctx context.Context) error {
	// Go collects when the heap has doubled, and ours is small beside what passes through it. Memory
	// that is never touched counts as heap, and halves the collections without taking any itself.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)
	// The server outlives the replica, so that probes are answered while the last batch is finished.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.serve(serving) })
	group.Go(func() error {
		defer stopServing()
		return r.Run(ctx)
	})
	return group.Wait()
}
