package main

import (
	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/internal/settings"
)

func configCommand() *cli.Command {
	help := examples("cmrelay config show", "cmrelay config show --config application.yml -o json")
	return &cli.Command{
		Name: "config", Usage: "Check the settings", Description: help,
		Subcommands: []*cli.Command{{
			Name:        "show",
			Usage:       "Print each setting as cmrelay run would have it, and where it came from. Secrets are hidden",
			Description: help,
			Flags:       allSettingFlags(outputFlag()),
			Action: func(c *cli.Context) error {
				s, err := loadSettings(c)
				if err != nil {
					return err
				}
				for _, warning := range s.Warnings {
					_ = line(c.App.ErrWriter, "Warning: %s", warning)
				}
				return outputList(c, s.Effective, []any{"SETTING", "VALUE", "FROM"}, func(e settings.Effective) []any {
					return []any{e.Name, e.Value, e.Source}
				})
			},
		}},
	}
}
