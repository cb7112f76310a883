package diagnose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp"
)

// checkNCMP asks NCMP from here, and then looks at what the replicas got from it.
func (d *doctor) checkNCMP(ctx context.Context) error {
	cfg := d.cfg.NCMP
	if cfg.URL == "" {
		return nil
	}
	probeCtx, cancel := context.WithTimeoutCause(ctx, 15*time.Second, errors.New("there is no answer after 15s"))
	defer cancel()
	client := ncmp.NewClient(cfg.URL, cfg.Username, cfg.Password)
	client.Token = cfg.Token
	err := client.Probe(probeCtx)
	switch advice, refused := errors.AsType[ncmp.LoginError](err); {
	case refused:
		d.report("ncmp", Fault, cfg.URL+" refuses the login", string(advice))
	case errors.Is(err, ncmp.ErrNoToken):
		d.report("ncmp", Fault, err.Error(), "correct --ncmp-oauth-token-url, or the client's id and secret in --ncmp-username and CMRELAY_NCMP_PASSWORD")
	case err != nil:
		d.report("ncmp", Fault, cfg.URL+": "+err.Error(), "start NCMP, or set --ncmp-url to the URL below which it has /ncmp and /ncmpInventory")
	default:
		d.report("ncmp", OK, cfg.URL+" answers, and lets this user read", "")
	}
	d.checkNCMPReads(ctx)
	return ctx.Err()
}

func (d *doctor) checkNCMPReads(ctx context.Context) {
	const subject = "ncmp reads"
	report, err := admin.ReadNCMPReport(ctx, d.cfg)
	switch {
	case err != nil:
		d.report(subject, Warning, "their report could not be read: "+err.Error(), "")
	case report == nil:
		d.report(subject, OK, "none yet: a replica with the subscriptions role makes them", "")
		return
	case report.Failure != "":
		d.report(subject, Warning, report.String(), "")
	case time.Since(report.LastWhole) > 2*d.cfg.NCMP.SyncInterval+5*time.Minute:
		d.report(subject, Warning, report.String(), "run a replica with the subscriptions role and --ncmp-url")
	default:
		d.report(subject, OK, report.String(), "")
	}
	if !d.tablesReadable(ctx) {
		return
	}
	if subscriptions, err := admin.ReadSubscriptions(ctx, d.cfg); err == nil {
		if tags := subscriptions.TagsWithoutSchema(); len(tags) > 0 {
			d.report("ncmp schemas", Warning, "no schema for the module set tags "+strings.Join(tags[:min(len(tags), 20)], ", "),
				"see the replicas' logs for the cause, or use `cmrelay schema add --tag`")
		}
		if devices := subscriptions.UntaggedWithoutSchema(); devices > 0 {
			d.report("ncmp schemas", Warning, fmt.Sprint("devices without a tag whose modules have given no schema: ", devices),
				"see the replicas' logs for the cause, or add the default schema with `cmrelay schema add`")
		}
	}
}
