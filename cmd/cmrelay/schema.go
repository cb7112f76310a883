package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

func schemaCommand() *cli.Command {
	return &cli.Command{
		Name: "schema", Aliases: []string{"schemas"}, Usage: "Add, inspect and delete the devices' YANG schemas",
		Description: examples("cmrelay schema add yang/", "cmrelay schema list", "cmrelay schema show default /site"),
		Subcommands: []*cli.Command{{
			Name: "add", Usage: "Read YANG modules from files and folders, as the schema for every later event", ArgsUsage: "PATH...",
			Description: "Give the modules and all that they import. They replace the tag's earlier schema.\n\n" +
				examples("cmrelay schema add vendor/ ietf/", "cmrelay schema add radio.yang ietf/ --tag radio-v2"),
			Flags: clusterFlags(
				&cli.StringFlag{Name: "tag", Value: schema.DefaultTag, Usage: "The module set `TAG` of the devices that have this schema"},
				timeoutFlag(), outputFlag(),
			),
			Before: arguments(1, -1),
			Action: addSchema,
		}, {
			Name: "list", Usage: "List the schemas", Description: examples("cmrelay schema list -o json"),
			Flags:  clusterFlags(timeoutFlag(), outputFlag()),
			Before: arguments(0, 0),
			Action: onCluster(listSchemas),
		}, {
			Name: "show", Usage: "Print a schema's modules and nodes, or the nodes below a path", ArgsUsage: "[TAG [PATH]]",
			Description: examples("cmrelay schema show", "cmrelay schema show default /site/unit --depth 1"),
			Flags:       clusterFlags(&cli.UintFlag{Name: "depth", Usage: "Print only this `NUMBER` of levels; 0 is all"}, timeoutFlag(), outputFlag()),
			Before:      arguments(0, 2),
			Action:      onCluster(showSchema),
		}, {
			Name: "delete", Usage: "Delete a schema", ArgsUsage: "TAG", Description: examples("cmrelay schema delete default"),
			Flags:  clusterFlags(timeoutFlag(), outputFlag()),
			Before: arguments(1, 1),
			Action: onCluster(deleteSchema),
		}},
	}
}

// schemaRow sums a schema up.
type schemaRow struct {
	Tag     string          `json:"tag"`
	ID      string          `json:"id"`
	Added   time.Time       `json:"added,omitzero"`
	Modules []schema.Module `json:"modules"`
	Nodes   int             `json:"nodeCount"`
	Lists   int             `json:"listCount"`
}

func schemaRowOf(s schema.Tagged) schemaRow {
	nodes, lists := s.Root.Size()
	return schemaRow{s.Tag, s.ID, s.Added, s.Modules, nodes, lists}
}

// modulesMemory has room for modules at all their limits. Left alone, the collector would let them take twice their size.
const modulesMemory = 440e6

func readModules(paths []string) (schema.Outline, *schema.Schema, error) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(modulesMemory)
	}
	outline, err := modules.Read(paths...)
	if err != nil {
		return outline, nil, usage("%w", err)
	}
	compiled, err := schema.New(outline)
	if err != nil {
		return outline, nil, usage("%w", err)
	}
	return outline, compiled, nil
}

func addSchema(c *cli.Context) error {
	tag := c.String("tag")
	if tag == "" || len(tag) > admin.MaxTagBytes || !utf8.ValidString(tag) {
		return usage("--tag must be 1 to %d bytes of UTF-8", admin.MaxTagBytes)
	}
	outline, compiled, err := readModules(c.Args().Slice())
	if err != nil {
		return err
	}
	return onCluster(func(ctx context.Context, c *cli.Context, s *settings.Settings) error {
		if err := admin.Open(s.Config, func(d admin.Deployment) error { return d.SetSchema(ctx, tag, &outline) }); err != nil {
			return err
		}
		row := schemaRowOf(schema.Tagged{Tag: tag, Schema: compiled})
		return output(c, row, func(w io.Writer) error {
			return line(w, "added the schema %s: %s, %s, %s", tag,
				terminal.Count(len(row.Modules), "module"), terminal.Count(row.Nodes, "node"), terminal.Count(row.Lists, "list"))
		})
	})(c)
}

func listSchemas(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	all, err := admin.ReadSchemas(ctx, s.Config)
	if err != nil {
		return err
	}
	var rows []schemaRow
	for _, one := range all {
		rows = append(rows, schemaRowOf(one))
	}
	return outputList(c, rows, []any{"TAG", "ID", "MODULES", "NODES", "LISTS", "ADDED"}, func(r schemaRow) []any {
		return []any{r.Tag, r.ID, len(r.Modules), r.Nodes, r.Lists, timestamp(r.Added)}
	})
}

func findSchema(ctx context.Context, s *settings.Settings, tag string) (schema.Tagged, error) {
	all, err := admin.ReadSchemas(ctx, s.Config)
	if err != nil {
		return schema.Tagged{}, err
	}
	i := slices.IndexFunc(all, func(one schema.Tagged) bool { return cmp.Or(one.Tag, one.ID) == tag })
	if i < 0 {
		return schema.Tagged{}, refused("there is no schema with the tag %q: see cmrelay schema list", tag)
	}
	return all[i], nil
}

func deleteSchema(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	found, err := findSchema(ctx, s, c.Args().First())
	if err == nil {
		err = admin.Open(s.Config, func(d admin.Deployment) error { return d.SetSchema(ctx, found.Key(), nil) })
	}
	if err != nil {
		return err
	}
	return output(c, schemaRowOf(found), func(w io.Writer) error { return line(w, "deleted the schema %s", c.Args().First()) })
}
