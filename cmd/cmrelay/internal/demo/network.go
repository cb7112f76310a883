package demo

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/internal/admin"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/settings"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
)

//go:embed demo-ran.yang
var module string

const (
	moduleSetTag = "demo-ran"
	cellsPerNode = 3
	country      = "/SubNetwork=Ireland"
)

// node is a base station.
type node struct{ handle, region, town string }

func regionPath(region string) string { return country + "/SubNetwork=" + region }

func nodes() (all []node) {
	for _, at := range [][2]string{{"West", "galway"}, {"West", "sligo"}, {"East", "dublin"}, {"East", "dundalk"}, {"South", "cork"}, {"South", "tralee"}} {
		for n := 1; n <= 2; n++ {
			all = append(all, node{fmt.Sprintf("gnb-%s-%d", at[1], n), at[0], at[1]})
		}
	}
	return all
}

// BuildNetwork gives a deployment what NCMP would: a schema, an inventory, and each node's cells in the cache.
func BuildNetwork(ctx context.Context, cfg settings.Config) error {
	outline, err := modules.Parse(module)
	if err != nil {
		return err
	}
	devices := map[string]inventory.Change{}
	for _, n := range nodes() {
		devices[n.handle] = inventory.Change{
			AlternateID: new(regionPath(n.region) + "/ManagedElement=" + n.handle), ModuleSetTag: new(moduleSetTag), Plugin: new("dmi-ran"),
			Properties: new(inventory.NewProperties(map[string]string{"town": n.town})),
		}
	}
	err = admin.WithTables(ctx, cfg, func(d admin.Deployment) error {
		err := d.SetSchema(ctx, moduleSetTag, &outline)
		if err == nil {
			err = d.SetDevices(ctx, "device import", devices, time.Minute)
		}
		d.SetDataSyncOfAll(ctx, slices.Collect(maps.Keys(devices)), true, func(_ string, outcome error) { err = cmp.Or(err, outcome) })
		return err
	})
	if err != nil {
		return err
	}
	return admin.WithTables(ctx, cfg, func(d admin.Deployment) error { // Its tables have the switches.
		var loads errgroup.Group
		for i, n := range nodes() {
			loads.Go(func() error {
				_, err := d.LoadCache(ctx, n.handle, configuration(i, n), 0)
				return err
			})
		}
		return loads.Wait()
	})
}

func configuration(number int, n node) []byte {
	var cells []string
	for cell := range cellsPerNode {
		cells = append(cells, fmt.Sprintf(`{"id":%d,"administrativeState":"UNLOCKED","operationalState":"ENABLED","nRPCI":%d,"arfcnDL":640000,"configuredMaxTxPower":43}`,
			cell+1, cellsPerNode*number+cell))
	}
	return fmt.Appendf(nil, `{"demo-ran:GNBDUFunction":{"gNBId":%d,"gNBDUName":%q,"NRCellDU":[%s]}}`, 1001+number, n.handle, strings.Join(cells, ","))
}
