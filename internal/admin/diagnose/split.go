package diagnose

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
)

// checkSplit looks for the right to read the source's retention, which only the replica that makes the split topic needs.
func (d *doctor) checkSplit(ctx context.Context) error {
	names := d.cfg.Names
	if d.cfg.SplitPartitions == 0 || d.exists(ctx, names.Split()) {
		return nil
	}
	metadata, _ := d.admin.Metadata(kadm.WithAuthorizedOps(ctx), names.Source) // The source's other faults are reported apart.
	if lacking(metadata.Topics[names.Source].AuthorizedOperations, kadm.OpDescribeConfigs) != "" {
		d.report("splitting", Fault, "this user lacks DescribeConfigs on "+names.Source+", whose retention the split topic takes",
			"add an ACL that allows DescribeConfigs on it")
	}
	return ctx.Err()
}
