package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cmrelay/cmrelay/cmd/cmrelay/internal/terminal"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

// maxShownNodes bounds the output, since groupings can put millions of nodes into a small schema.
const maxShownNodes = 200_000

// shownNode is a node of a schema. Its path has a module wherever RFC 7951 needs one.
type shownNode struct {
	Path        string        `json:"path"`
	Kind        schema.Kind   `json:"kind"`
	Keys        []string      `json:"keys,omitempty"`
	UserOrdered bool          `json:"userOrdered,omitempty"`
	Cases       []schema.Case `json:"cases,omitempty"`
}

func showSchema(ctx context.Context, c *cli.Context, s *settings.Settings) error {
	steps, err := path.Parse(c.Args().Get(1))
	if err != nil {
		return usage("%w", err)
	}
	found, err := findSchema(ctx, s, cmp.Or(c.Args().First(), schema.DefaultTag))
	if err != nil {
		return err
	}
	view := struct {
		schemaRow
		Nodes []shownNode `json:"nodes"`
	}{schemaRowOf(found), []shownNode{}}
	node, at := found.Root, ""
	for _, step := range steps {
		child := node.Child(step.Module, step.Name)
		if child == nil {
			return refused("the schema %s has no node %q below %s, or several in different modules", found.Tag, step.Name, cmp.Or(at, "/"))
		}
		shown := show(at, node, child)
		node, at, view.Nodes = child, shown.Path, []shownNode{shown}
	}
	if view.Nodes = appendNodes(view.Nodes, at, node, int(c.Uint("depth"))); len(view.Nodes) > maxShownNodes {
		return usage("there are more than %d nodes to print: give a path, or --depth", maxShownNodes)
	}
	return output(c, view, func(w io.Writer) error {
		if len(steps) == 0 {
			table := terminal.NewTable(w, "MODULE", "PREFIX", "REVISION")
			for _, m := range view.Modules {
				table.Row(m.Name, m.Prefix, m.Revision)
			}
			if err := cmp.Or(table.Flush(), line(w, "")); err != nil {
				return err
			}
		}
		table := terminal.NewTable(w, "KIND", "PATH")
		for _, n := range view.Nodes {
			table.Row(n.Kind, n.Path+n.details())
		}
		return table.Flush()
	})
}

func show(at string, parent, n *schema.Node) shownNode {
	name := n.Name
	if n.Module != parent.Module {
		name = n.Module.Name + ":" + name
	}
	return shownNode{at + "/" + name, n.Kind, n.Keys, n.UserOrdered, n.Cases}
}

// appendNodes adds so many levels below a node, or all of them for 0.
func appendNodes(nodes []shownNode, at string, parent *schema.Node, depth int) []shownNode {
	for _, child := range parent.Children {
		if len(nodes) > maxShownNodes {
			break
		}
		shown := show(at, parent, child)
		if nodes = append(nodes, shown); depth != 1 {
			nodes = appendNodes(nodes, shown.Path, child, depth-1)
		}
	}
	return nodes
}

func (n shownNode) details() (text string) {
	if len(n.Keys) > 0 {
		text = " [" + strings.Join(n.Keys, " ") + "]"
	}
	if n.UserOrdered {
		text += " (ordered by user)"
	}
	for _, one := range n.Cases {
		text += fmt.Sprintf(" (case %s of %s)", one.Name, one.Choice)
	}
	return text
}
