package synced

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// lastPartitions gives the list in the last line of a replica's log that has a message.
func lastPartitions(r *harness.Replica, message string) (list string) {
	for _, found := range regexp.MustCompile(message+`.*(\[.*\])`).FindAllStringSubmatch(r.Log(), -1) {
		list = found[1]
	}
	return list
}

func TestAStandbyTakesOverWithoutReadingTheTable(t *testing.T) {
	const cells = 200
	d := suite.Deploy(t)
	d.Flags = append(d.Flags, "--standby-replicas=1", "--cache-partitions=6")
	first := d.Start()
	handles := steps.Numbered("CH-", 12)
	steps.CommandSays(t, d, 0, "cache enable "+strings.Join(handles, " "))
	for _, handle := range handles {
		d.Publish(harness.Event(handle, 1, harness.Edit("merge", "/", harness.Device(cells))))
	}
	steps.DrainCache(t, d)

	// Three replicas own two partitions each, and each stands by for one of both others.
	others := []*harness.Replica{d.Start("--roles=cache"), d.Start("--roles=cache")}
	harness.EventuallyTrue(t, "each replica owns two partitions", func() bool {
		groups, _ := d.Cluster.Admin.DescribeGroups(harness.Context(t), d.Group+"-cache")
		even := 0
		for _, member := range groups[d.Group+"-cache"].Members {
			if given, ok := member.Assigned.AsConsumer(); ok && len(given.Topics) == 1 && len(given.Topics[0].Partitions) == 2 {
				even++
			}
		}
		return even == 3
	})
	for _, handle := range handles {
		d.Publish(harness.Event(handle, 2, harness.Edit("merge", "/a", `{"x":1}`)))
	}
	steps.DrainCache(t, d)
	var before []int
	for _, r := range others {
		harness.EventuallyTrue(t, "the standby has caught up", func() bool {
			wanted := lastPartitions(r, "the cache stands by")
			return wanted != "" && wanted == lastPartitions(r, "standby has caught up")
		})
		before = append(before, len(r.Log()))
	}

	harness.Check(t, first.Stop(harness.Context(t)))
	for _, handle := range handles {
		steps.AwaitPage(t, others[0], steps.CachedPath(handle, "/a"), http.StatusOK, `{"a":{"x":1}}`)
		steps.AwaitPage(t, others[1], steps.CachedPath(handle, "/site/cell=7/pci"), http.StatusOK, `"lab:pci"`)
	}
	restored := regexp.MustCompile(`a partition of the cache is restored.*rows_read\W+(\d+)`)
	for i, r := range others {
		takeovers := restored.FindAllStringSubmatch(r.Log()[before[i]:], -1)
		if len(takeovers) == 0 {
			t.Error("a replica has taken no partition over")
		}
		for _, found := range takeovers {
			if rows, _ := strconv.Atoi(found[1]); rows >= cells {
				t.Errorf("a takeover has read a whole device: %s", found[0])
			}
		}
	}
}
