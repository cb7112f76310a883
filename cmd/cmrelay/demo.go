package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/demo"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:  "demo",
		Usage: "Run an example, and then a small radio network, on an embedded broker. It needs nothing else",
		Description: "It listens on loopback only, keeps nothing, and ignores the environment's settings.\n\n" +
			examples("cmrelay demo", "cmrelay demo --once", "cmrelay demo break planner"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "once", Usage: "Exit after the example's table"},
			&cli.BoolFlag{Name: "exactly-once", Usage: "Forward in transactions"},
			&cli.IntFlag{Name: "rate", Value: 20, Usage: "`EVENTS` a second after the example, up to 1000; 0 sends none"},
			&cli.IntFlag{Name: "broker-port", Value: 9092, Usage: "The broker's `PORT`; a free one if it is taken, or 0"},
			&cli.IntFlag{Name: "http-port", Value: 8080, Usage: "The web UI's `PORT`; a free one if it is taken, or 0"},
			outputFlag(),
		},
		Action: runDemo,
		Subcommands: []*cli.Command{
			demoTopicCommand("break", "Delete a client's topic on a running demo's broker", "deleted", demo.Break),
			demoTopicCommand("mend", "Create a client's topic on a running demo's broker", "created", demo.Mend),
		},
	}
}

func runDemo(c *cli.Context) error {
	if c.Args().Present() {
		return chooseCommand(c)
	}
	if rate := c.Int("rate"); rate < 0 || rate > 1000 {
		return usage("--rate %d is not valid: use 0 to 1000", rate)
	}
	kafkaPort, err := demo.Listen(c.Int("broker-port"))
	if err != nil {
		return err
	}
	webPort, err := demo.Listen(c.Int("http-port"))
	if err != nil {
		return err
	}
	stateDir, err := os.MkdirTemp("", "cmrelay-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stateDir) }()
	s, err := settings.Load(settings.Sources{Flags: map[string]string{
		"brokers": kafkaPort.Addr().String(), "exactly-once": strconv.FormatBool(c.Bool("exactly-once")),
		"state-dir": stateDir, "log-level": "warn", "log-format": "text",
	}})
	if err != nil {
		return err
	}
	broker, err := demo.StartBroker(kafkaPort, s.Names)
	if err != nil {
		return err
	}
	defer broker.Close()

	ctx, stop := context.WithCancel(c.Context)
	group, ctx := errgroup.WithContext(ctx)
	running := newServer(s, webPort, s.Logger(c.App.ErrWriter))
	group.Go(func() error { return running.run(ctx) })
	group.Go(func() error {
		defer stop()
		if err := showDemo(ctx, c, s, running, webPort.Addr()); c.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}

func showDemo(ctx context.Context, c *cli.Context, s *settings.Settings, running server, web net.Addr) error {
	sender, err := requester.New(s.Connection, s.Names)
	if err != nil {
		return err
	}
	defer sender.Close()
	starting, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	if err := kafka.Until(starting, time.Minute, running.Ready); err != nil {
		return err
	}
	example, err := demo.RunExample(starting, s.Config, sender)
	if err != nil {
		return err
	}
	var network string
	if !c.Bool("once") {
		if err := demo.BuildNetwork(starting, s.Config); err != nil {
			return err
		}
		if network, err = demo.StartClients(ctx, s.Connection.Brokers, s.Logger(c.App.ErrWriter)); err != nil {
			return err
		}
	}
	view := struct {
		demo.Example
		Broker string `json:"broker"`
		Web    string `json:"web"`
	}{example, s.Connection.Brokers[0], "http://" + web.String() + "/"}
	err = output(c, view, func(w io.Writer) error {
		if err := example.Print(w); err != nil || c.Bool("once") {
			return err
		}
		_, err := fmt.Fprintf(w, demoInvitation, c.Int("rate"), view.Broker, view.Web, os.Args[0], network)
		return err
	})
	if err != nil || c.Bool("once") {
		return err
	}
	if c.Int("rate") == 0 {
		<-ctx.Done()
		return nil
	}
	return demo.Traffic(ctx, sender, c.Int("rate"))
}

const demoInvitation = `
%[5]s
Now sending %[1]d events a second, until Ctrl-C.

Broker  %[2]s
Web UI  %[3]s

Try, in another terminal:

  export CMRELAY_BROKERS=%[2]s
  %[4]s tail assurance
  %[4]s tail field
  %[4]s cache get gnb-cork-1 -r
  %[4]s mirror planner
  %[4]s demo break planner    # delete its topic: its events are held
  %[4]s client list
  %[4]s demo mend planner     # and now they arrive
`

func demoTopicCommand(name, summary, done string, change func(context.Context, kafka.Connection, string) error) *cli.Command {
	return &cli.Command{
		Name: name, Usage: summary, ArgsUsage: "CLIENT",
		Description: "It refuses to touch any other broker.\n\n" + examples("cmrelay demo "+name+" A"),
		Flags:       clusterFlags(timeoutFlag()),
		Before:      arguments(1, 1),
		Action: onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
			if err := s.Names.CheckClient(c.Args().First()); err != nil {
				return usage("%w", err)
			}
			topic := s.Names.ClientTopic(c.Args().First())
			if err := change(ctx, s.Connection, topic); err != nil {
				return err
			}
			return line(c.App.Writer, "%s %s", topic, done)
		}),
	}
}
