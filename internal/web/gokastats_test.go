package web

import (
	"testing"

	"github.com/lovoo/goka"
)

// goka calls a table stalled after two quiet minutes, and gives an empty partition a lag of -1.
func TestATableIsStalledOnlyIfItIsBehind(t *testing.T) {
	for lag, stalled := range map[int64]bool{0: false, 3: true} {
		table := &goka.TableStats{
			Stalled: true, Status: goka.PartitionRunning, Input: &goka.InputStats{OffsetLag: -1}, Recovery: &goka.RecoveryStats{Offset: 5, Hwm: 7},
		}
		correctView(&goka.ViewStats{Partitions: map[int32]*goka.TableStats{0: table}}, "t", map[string]int64{"t": lag})
		if table.Stalled != stalled || table.Input.OffsetLag != lag || table.Recovery.Offset != 7 {
			t.Errorf("with a lag of %d, the table has %+v, %+v and %+v", lag, table, table.Input, table.Recovery)
		}
	}
}
