package diagnose

import (
	"context"
	"fmt"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/onap/plugins"
)

// pluginPatience is long enough for several repeats of a request.
const pluginPatience = time.Minute

const nameThePlugin = "give --plugin once if there is one plugin; else name each device's with `cmrelay device import`, or give every --plugin and --ncmp-url"

// DescribePlugin says in one line what a plugin was asked.
func DescribePlugin(s plugins.Summary) string {
	if s.Plugin == "" {
		return fmt.Sprintf("none is known for %s of subscribed devices, so nobody is asked", count(s.Asked, "filter"))
	}
	text := fmt.Sprintf("%s has accepted %s of its devices, and rejected %d", s.Plugin, count(s.Accepted, "filter"), s.Rejected)
	if waiting := s.Asked + s.Stopping; waiting > 0 {
		text += fmt.Sprintf("; it has yet to answer for %d, of which the oldest has waited %s", waiting, s.Waited(time.Now()).Round(time.Second))
	}
	return text
}

// checkPlugins only warns, since forwarding doesn't depend on a plugin. Their topics are checked with the others.
func (d *doctor) checkPlugins(ctx context.Context) error {
	const subject = "plugins"
	if d.cfg.TellPlugins == "" {
		return nil
	}
	summaries, err := admin.ReadPlugins(ctx, d.cfg)
	switch {
	case err != nil:
		d.report(subject, Warning, "what they were asked could not be read: "+err.Error(), "")
	case len(summaries) == 0 && len(d.cfg.Plugins) == 0:
		d.report(subject, Warning, "--plugin is not set, so only a device that was imported with its plugin has one", nameThePlugin)
	case len(summaries) == 0:
		d.report(subject, OK, "none is asked for anything", "")
	}
	for _, s := range summaries {
		switch detail := DescribePlugin(s); {
		case s.Plugin == "":
			d.report(subject, Warning, detail, nameThePlugin)
		case s.Waited(time.Now()) > pluginPatience:
			d.report(subject, Warning, detail, fmt.Sprintf("check that it runs, reads %s, and takes the format %s", d.cfg.Names.PluginRequest, d.cfg.TellPlugins))
		case s.Rejected > 0:
			d.report(subject, Warning, detail, "look in its log for the reason, then send the create request again")
		default:
			d.report(subject, OK, detail, "")
		}
	}
	return ctx.Err()
}
