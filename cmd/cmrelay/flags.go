package main

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// allSettingFlags is a command's own flags, and one for every setting.
func allSettingFlags(own ...cli.Flag) []cli.Flag {
	return append(own, settingFlags(func(settings.Section) bool { return true })...)
}

// clusterFlags is a command's own flags, and those that say which cluster and topics it works on.
func clusterFlags(own ...cli.Flag) []cli.Flag {
	return append(own, settingFlags(func(s settings.Section) bool { return s == settings.Connection || s == settings.Topics })...)
}

func settingFlags(wanted func(settings.Section) bool) []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{
		Name: "config", Category: string(settings.Connection), TakesFile: true,
		Usage: "YAML `FILE` of settings, which may be NCMP's application.yml [$CMRELAY_CONFIG]",
	}}
	for _, s := range settings.Table() {
		if s.NoFlag || !wanted(s.Section) {
			continue
		}
		// The flags hold no defaults and read no variables: settings.Load decides what comes first.
		aliases, section, help := strings.Fields(s.Short), string(s.Section), s.Usage+" [$"+s.Variable()+"]"
		switch {
		case s.Switch:
			flags = append(flags, &cli.BoolFlag{Name: s.Name, Aliases: aliases, Category: section, Usage: help, DefaultText: s.Default})
		case s.Separator != "":
			flags = append(flags, &cli.StringSliceFlag{Name: s.Name, Aliases: aliases, Category: section, Usage: help, DefaultText: s.Default})
		default:
			flags = append(flags, &cli.StringFlag{Name: s.Name, Aliases: aliases, Category: section, Usage: help, DefaultText: s.Default})
		}
	}
	return flags
}

// loadSettings reads the settings from a command's flags, the environment and the file.
func loadSettings(c *cli.Context) (*settings.Settings, error) {
	given := map[string]string{}
	for _, s := range settings.Table() {
		// A command's own flag may have the name of a setting that it doesn't take.
		if !c.IsSet(s.Name) || !slices.ContainsFunc(c.Command.Flags, func(f cli.Flag) bool { return isFlagOf(s, f) }) {
			continue
		}
		switch {
		case s.Switch:
			given[s.Name] = strconv.FormatBool(c.Bool(s.Name))
		case s.Separator != "":
			given[s.Name] = strings.Join(c.StringSlice(s.Name), s.Separator)
		default:
			given[s.Name] = c.String(s.Name)
		}
	}
	loaded, err := settings.Load(settings.Sources{Flags: given, Environ: os.Environ(), File: c.String("config")})
	if err != nil {
		return nil, usage("%w", err)
	}
	return loaded, nil
}

func isFlagOf(s settings.Setting, flag cli.Flag) bool {
	categorized, ok := flag.(cli.CategorizableFlag)
	return ok && flag.Names()[0] == s.Name && categorized.GetCategory() == string(s.Section)
}

const defaultTimeout = 30 * time.Second

func timeoutFlag() cli.Flag { return timeoutFlagOf(defaultTimeout) }

func timeoutFlagOf(usual time.Duration) cli.Flag {
	return &cli.DurationFlag{
		Name: "timeout", Value: usual, Usage: "Give up after this `TIME`",
		Action: func(_ *cli.Context, timeout time.Duration) error {
			if timeout <= 0 {
				return usage("--timeout %s is not valid: use a time such as 30s", timeout)
			}
			return nil
		},
	}
}

// connect loads the settings, and makes sure that a broker answers, so that a wrong address or password fails at once.
func connect(c *cli.Context) (*settings.Settings, error) {
	s, err := loadSettings(c)
	if err != nil {
		return nil, err
	}
	ctx, cancel := bounded(c)
	defer cancel()
	return s, diagnose.Ping(ctx, s.Connection)
}

func bounded(c *cli.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.Context, cmp.Or(c.Duration("timeout"), defaultTimeout))
}

// oneOf is the Action of a flag that takes only these values.
func oneOf(name string, values ...string) func(*cli.Context, string) error {
	return func(_ *cli.Context, value string) error {
		if !slices.Contains(values, value) {
			return usage("--%s %q is not valid: use %s", name, value, strings.Join(values, " or "))
		}
		return nil
	}
}

// onCluster is the action of a command that does one job on a cluster, within --timeout.
func onCluster(job func(ctx context.Context, c *cli.Context, s *settings.Settings) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		s, err := connect(c)
		if err != nil {
			return err
		}
		ctx, cancel := bounded(c)
		defer cancel()
		return job(ctx, c, s)
	}
}

// parsePast reads an age, or a time in RFC 3339.
func parsePast(text string) (at time.Time, ok bool) {
	if age, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-age.Abs()).UTC(), true
	}
	at, err := time.Parse(time.RFC3339, text)
	return at, err == nil
}

// pastTime reads such a flag. It is the zero time if the flag is not set.
func pastTime(c *cli.Context, name string) (time.Time, error) {
	at, ok := parsePast(c.String(name))
	if !ok && c.IsSet(name) {
		return at, usage("--%s %q is not valid: use an age such as 24h, or a time such as 2026-01-31T08:00:00Z", name, c.String(name))
	}
	return at, nil
}

// rangeFrom reads the flag --from.
func rangeFrom(c *cli.Context, fallback string) (records.Range, error) {
	from := fallback
	if c.IsSet("from") {
		from = c.String("from")
	}
	if from == "start" || from == "beginning" || from == "end" {
		return records.Range{OnlyNew: from == "end"}, nil
	}
	since, ok := parsePast(from)
	if !ok {
		return records.Range{}, usage("--from %q is not valid: use start, end, an age such as 10m, or a time such as 2026-01-31T08:00:00Z", from)
	}
	return records.Range{Since: since}, nil
}
