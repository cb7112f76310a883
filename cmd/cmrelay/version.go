package main

import (
	"cmp"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// release is set by the linker, with -X main.release=v1.2.3. Without it, the version is the one that Go recorded.
var release string

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func version() build {
	recorded := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return build{cmp.Or(release, recorded), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "Print the version", Description: examples("cmrelay version -o json"),
		Flags: []cli.Flag{outputFlag()},
		Action: func(c *cli.Context) error {
			v := version()
			return output(c, v, func(w io.Writer) error { return line(w, "cmrelay %s (%s, %s)", v.Version, v.Go, v.Platform) })
		},
	}
}
