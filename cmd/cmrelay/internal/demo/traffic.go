package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cmrelay/cmrelay/internal/subscription/requester"
)

// Traffic changes the network's cells until ctx ends. Most changes tune a cell's power. A few give it another physical
// id or lock it, and a locked cell's next change unlocks it.
func Traffic(ctx context.Context, sender *requester.Client, perSecond int) error {
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	all, locked := nodes(), map[int]bool{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		cell := rand.N(len(all) * cellsPerNode)
		id := cell%cellsPerNode + 1
		operation, target, value := "replace", fmt.Sprintf("/demo-ran:GNBDUFunction/NRCellDU=%d", id), ""
		switch luck := rand.N(10); {
		case locked[cell] || luck == 0:
			locked[cell] = !locked[cell]
			states := `"administrativeState":"UNLOCKED","operationalState":"ENABLED"`
			if locked[cell] {
				states = `"administrativeState":"LOCKED","operationalState":"DISABLED"`
			}
			operation, value = "merge", fmt.Sprintf(`{"NRCellDU":[{"id":%d,%s}]}`, id, states)
		case luck == 1:
			target, value = target+"/nRPCI", fmt.Sprintf(`{"nRPCI":%d}`, rand.N(1008))
		default:
			target, value = target+"/configuredMaxTxPower", fmt.Sprintf(`{"configuredMaxTxPower":%d}`, 37+rand.N(10))
		}
		if err := publish(ctx, sender, all[cell/cellsPerNode].handle, operation, target, value); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func publish(ctx context.Context, sender *requester.Client, handle, operation, target, value string) error {
	body, err := requester.EventBody(requester.Edit{Operation: operation, Target: target, Value: []byte(value)})
	if err == nil {
		_, err = sender.Publish(ctx, handle, body)
	}
	return err
}
