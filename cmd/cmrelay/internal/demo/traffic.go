package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cmrelay/cmrelay/internal/client"
)

// Traffic publishes events of one to three edits on the example's cm-handles and paths, until ctx ends.
func Traffic(ctx context.Context, sender *client.Client, perSecond int) error {
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	for serial := 1; ; serial++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		var paths []string
		for _, leaf := range rand.Perm(4)[:1+rand.N(3)] {
			paths = append(paths, fmt.Sprintf("/p/c%d", leaf+1))
		}
		if err := publish(ctx, sender, fmt.Sprintf("CH-%d", 1+rand.N(4)), serial, paths...); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func publish(ctx context.Context, sender *client.Client, handle string, serial int, paths ...string) error {
	var edits []client.Edit
	for _, path := range paths {
		edits = append(edits, client.Edit{Operation: "replace", Target: path, Value: fmt.Appendf(nil, `{"serial":%d}`, serial)})
	}
	body, err := client.EventBody(edits...)
	if err == nil {
		_, err = sender.Publish(ctx, handle, body)
	}
	return err
}
