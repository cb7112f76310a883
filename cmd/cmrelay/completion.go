package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"
)

// The scripts pass on only the words that name a command. urfave/cli would run a command that has "--" among its
// words, and a script that evaluates the line would run whatever has been typed.
const (
	bashCompletion = `_cmrelay() {
  local word words=() current=${COMP_WORDS[COMP_CWORD]}
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $word == -* ]] && break
    words+=("$word")
  done
  if [[ $current == -* ]]; then
    words+=(-)
  elif (( ${#words[@]} < COMP_CWORD - 1 )); then
    return
  fi
  COMPREPLY=($(compgen -W "$("${COMP_WORDS[0]}" "${words[@]}" --generate-bash-completion 2>/dev/null)" -- "$current"))
}
complete -o default -F _cmrelay cmrelay
`
	zshCompletion = "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "Print the script that completes commands and flags in bash, zsh or fish",
		ArgsUsage:   "SHELL",
		Description: examples("source <(cmrelay completion bash)", "cmrelay completion fish > ~/.config/fish/completions/cmrelay.fish"),
		Before:      arguments(1, 1),
		Action: func(c *cli.Context) (err error) {
			var script string
			switch shell := c.Args().First(); shell {
			case "bash":
				script = bashCompletion
			case "zsh":
				script = zshCompletion
			case "fish":
				script, err = c.App.ToFishCompletion()
			default:
				err = usage("%q is not a known shell: use bash, zsh or fish", shell)
			}
			if err == nil {
				_, err = fmt.Fprint(c.App.Writer, script)
			}
			return err
		},
	}
}

// complete offers a command's flags after "-", and otherwise its subcommands.
func complete(c *cli.Context) {
	if slices.Contains(c.Args().Slice(), "-") {
		for _, flag := range c.Command.Flags {
			_ = line(c.App.Writer, "--%s", flag.Names()[0])
		}
		return
	}
	for _, command := range c.Command.VisibleCommands() {
		_ = line(c.App.Writer, "%s", command.Name)
	}
}
