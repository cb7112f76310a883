// Command cmrelay forwards network devices' configuration changes to the clients that subscribed to them.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
)

func commands() []*cli.Command {
	return []*cli.Command{
		demoCommand(),
		runCommand(),
		subscriptionCommand(),
		clientCommand(),
		tailCommand(),
		mirrorCommand(),
		queryCommand(),
		publishCommand(),
		explainCommand(),
		deadLettersCommand(),
		deviceCommand(),
		schemaCommand(),
		cacheCommand(),
		auditCommand(),
		exportCommand(),
		importCommand(),
		statusCommand(),
		doctorCommand(),
		loadtestCommand(),
		configCommand(),
		completionCommand(),
		versionCommand(),
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	app := newApp()
	if err := app.RunContext(ctx, flagsFirst(app.Commands, os.Args)); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, "cmrelay:", terminal.Text(line))
		}
		os.Exit(exitCode(err))
	}
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "cmrelay",
		Usage: "send each configuration change of a network device to the clients that subscribed to it",
		Description: examples(
			"cmrelay demo",
			"cmrelay run --brokers kafka:9092",
			"cmrelay subscription create A-10 --target CH-1 --filter /p/c1",
		) + "\n\nExit codes: 0 done, 1 failed, 2 wrong usage or input, 3 refused or not found, 4 no answer in time.",
		Version:                   version().Version,
		Commands:                  commands(),
		Action:                    chooseCommand,
		OnUsageError:              usageFault,
		EnableBashCompletion:      true,
		BashComplete:              complete,
		DisableSliceFlagSeparator: true,                         // filters and list keys hold commas
		ExitErrHandler:            func(*cli.Context, error) {}, // main exits
	}
	prepare(app.Commands)
	return app
}

// prepare gives all commands the same answer to wrong usage.
func prepare(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError, command.BashComplete, command.HideHelpCommand = usageFault, complete, command.Action != nil
		if command.Action == nil {
			command.Action = chooseCommand
		} else if command.ArgsUsage == "" && command.Subcommands == nil && command.Before == nil {
			command.Before = arguments(0, 0)
		}
		prepare(command.Subcommands)
	}
}

func chooseCommand(c *cli.Context) error {
	switch {
	case c.Args().Present():
		return usage("%q is not a command: see %s --help", c.Args().First(), c.Command.HelpName)
	case c.Command.Name == c.App.Name:
		return cli.ShowAppHelp(c)
	}
	return cli.ShowSubcommandHelp(c)
}

func usageFault(c *cli.Context, err error, _ bool) error {
	if c.Command.Name == c.App.Name {
		return usage("%w: flags go after the command, as in cmrelay run --brokers kafka:9092", err)
	}
	return usage("%w: see %s --help", err, c.Command.HelpName)
}

func examples(lines ...string) string {
	return "Examples:\n  " + strings.Join(lines, "\n  ")
}
