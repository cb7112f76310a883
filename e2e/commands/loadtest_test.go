package commands

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func TestLoadtestVerifiesSizesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"overlap": {"--events=3000", "--exactly-once"},
		"profile": {"--events=300", "--workload=profile"},
		"synced":  {"--events=2500", "--workload=synced", "--cm-handles=40", "--network=1000000"},
	} {
		t.Run(name, func(t *testing.T) {
			d := suite.Deploy(t)
			result := d.Run("", append([]string{"loadtest", "--topic-prefix=" + d.Prefix + "load-", "--cm-handles=300", "--partitions=2",
				"--rate=100", "--duration=500ms", "--peak=0", "--daily=864e9", "-o", "json"}, flags...)...)
			var report struct {
				FlatOutRate, P99Millis float64
				Copies                 struct{ Delivered, Lost int }
				Cache                  struct{ DiskBytes float64 }
				Sizing                 struct {
					Rate, PerReplica, Replicas, Partitions float64
					Cache                                  struct{ DiskBytes, FillSeconds float64 }
				}
			}
			if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Code != 0 {
				t.Fatalf("%+v", result)
			}
			sizing := report.Sizing
			if report.Copies.Delivered < 5000 || report.Copies.Lost > 0 || report.P99Millis <= 0 || sizing.Rate != 1e7 ||
				sizing.PerReplica != report.FlatOutRate/2 || (sizing.Replicas-1)*sizing.PerReplica < 1e7 || sizing.Partitions != 2*sizing.Replicas {
				t.Errorf("the report is %s", result.Stdout)
			}
			disk, wantDisk := sizing.Cache.DiskBytes, 2*1e6/min(128, sizing.Replicas-1)*report.Cache.DiskBytes
			if synced := disk > 0 && sizing.Cache.FillSeconds > 0; synced != (name == "synced") || math.Abs(disk-wantDisk) > 1 {
				t.Errorf("the cache's sizing is wrong in %s", result.Stdout)
			}
			if written := len(d.Read(d.Source)) + len(d.Read(d.Common)) + len(d.Read(d.Requests)); written > 0 {
				t.Errorf("it wrote %d records to the deployment's topics", written)
			}
			harness.EventuallyTrue(t, "its topics are gone", func() bool { return !strings.Contains(strings.Join(d.Topics(), " "), "load-") })
		})
	}
}
