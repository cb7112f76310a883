package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// arguments is a command's Before, and checks their number. A most of -1 is any.
func arguments(least, most int) cli.BeforeFunc {
	return func(c *cli.Context) error {
		switch {
		case c.NArg() < least:
			return usage("%s is missing: see %s --help", c.Command.ArgsUsage, c.Command.HelpName)
		case most >= 0 && c.NArg() > most:
			return usage("unexpected argument %q: see %s --help", c.Args().Get(most), c.Command.HelpName)
		}
		return nil
	}
}

// flagsFirst moves a command's flags in front of its arguments, because urfave/cli stops reading flags at the
// first argument, and people write "subscription delete A-10 --brokers kafka".
func flagsFirst(commands []*cli.Command, args []string) []string {
	var command *cli.Command
	at := 1
	for ; at < len(args); at++ {
		i := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(args[at]) })
		if i < 0 {
			break
		}
		command, commands = commands[i], commands[i].Subcommands
	}
	if command == nil || args[len(args)-1] == "--generate-bash-completion" {
		return args
	}
	front, back := slices.Clone(args[:at]), []string{"--"}
	for rest := args[at:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "--":
			return slices.Concat(front, back, rest[1:])
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			back = append(back, arg)
		case len(rest) > 1 && !strings.Contains(arg, "=") && (takesValue(command, arg) || rest[1] == "true" || rest[1] == "false"):
			front, rest = append(front, arg+"="+rest[1]), rest[1:]
		case takesValue(command, arg):
			return append(front, arg) // for the parser to say that its value is missing
		default:
			front = append(front, arg)
		}
	}
	return append(front, back...)
}

func takesValue(command *cli.Command, arg string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		_, isSwitch := flag.(*cli.BoolFlag)
		return !isSwitch && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-"))
	})
}
