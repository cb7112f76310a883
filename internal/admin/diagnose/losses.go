package diagnose

import (
	"context"
	"slices"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/kafka/loss"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
)

const clearLosses = ", then run `cmrelay status --clear-losses`"

// checkLosses fails for a lost table, since clients get nothing until somebody acts. The other losses are past mending.
func (d *doctor) checkLosses(ctx context.Context) error {
	const subject = "losses"
	losses, err := admin.ReadLosses(ctx, d.cfg)
	switch {
	case err != nil:
		d.report(subject, Warning, "they could not be read: "+err.Error(), "")
	case len(losses) == 0:
		d.report(subject, OK, "none is known", "")
	}
	for _, l := range losses {
		if l.LostRows(d.cfg.Names) {
			d.report(subject, Fault, l.Describe(d.cfg.Names), "with a replica running, "+l.Remedy(d.cfg.Names)+clearLosses)
		}
	}
	for _, detail := range loss.Summary(slices.DeleteFunc(losses, func(l loss.Loss) bool { return l.LostRows(d.cfg.Names) }), d.cfg.Names) {
		d.report(subject, Warning, detail, "have the devices' state read anew"+clearLosses)
	}
	return ctx.Err()
}

// tableMissing reports whether a lost table has yet to be made again, and no subscription can be read without it.
func tableMissing(losses []loss.Loss, names topics.Names) bool {
	return slices.ContainsFunc(losses, func(l loss.Loss) bool {
		return l.Kind == loss.TableLost && l.TopicID == "" && (l.Topic == names.RegistryTable() || l.Topic == names.RoutesTable())
	})
}
