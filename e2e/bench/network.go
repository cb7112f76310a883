package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/internal/loadtest"
)

const (
	networkDevices = 20_000
	deviceCells    = 50 // of 1 kB each
	deviceLinks    = 20 // of 50 bytes each
	networkFolder  = "network"
)

// networkCost is what a replica pays for holding a whole network's data.
type networkCost struct {
	start, read, edit time.Duration // of CPU
	diskPerJSON       float64
}

// handles numbers some cm-handles, whose count follows the scale.
func (b *bench) handles(prefix string, count int) []string {
	handles := make([]string, b.scaled(count))
	for i := range handles {
		handles[i] = fmt.Sprint(prefix, i)
	}
	return handles
}

func (b *bench) networkHandles() []string { return b.handles("device-", networkDevices) }

// networkDevice has a list of links beside its cells.
func networkDevice() string {
	links := make([]string, deviceLinks)
	for i := range links {
		links[i] = fmt.Sprintf(`{"id":"%d","peer":"device-%d","state":"up","mtu":9000}`, i, i)
	}
	return strings.TrimSuffix(harness.Device(deviceCells), "}}") + `,"link":[` + strings.Join(links, ",") + "]}}"
}

func (b *bench) folder(name string) string { return filepath.Join(b.scratch, name) }

// inFolder starts a replica on the folder that the one before it left, or on an empty one.
func inFolder(name string, keep bool) launcher {
	return func(ctx context.Context, b *bench, fixture *loadtest.Fixture) (*instance, error) {
		if !keep {
			if err := os.RemoveAll(b.folder(name)); err != nil {
				return nil, err
			}
		}
		return cmrelay("--common-topic=", "--state-dir="+b.folder(name))(ctx, b, fixture)
	}
}

// loadNetwork turns data sync on for every device, and loads each.
func loadNetwork(ctx context.Context, s *trialRun) error {
	handles, device := s.networkHandles(), networkDevice()
	start, cpu := time.Now(), s.cpu()
	err := s.load(ctx, handles, device)
	s.note("%d devices of %d kB were loaded in %.0f s, with %.0f s of CPU.",
		len(handles), len(device)/1000, time.Since(start).Seconds(), (s.cpu() - cpu).Seconds())
	return err
}

// useNetwork measures the start that has just ended, and then reads and edits random devices.
func useNetwork(ctx context.Context, s *trialRun) error {
	const reads, edits = 300, 10_000
	one, handles, device := s.running[0], s.networkHandles(), networkDevice()
	// A new owner visits all its devices, which counts as part of its start.
	if err := one.awaitRest(ctx); err != nil {
		return err
	}
	s.network.start = one.cpu()
	s.network.diskPerJSON = loadtest.DiskBytes(s.folder(networkFolder)) / float64(len(handles)*len(device))

	before := one.cpu()
	for range reads {
		if err := one.readDevice(ctx, handles[rand.IntN(len(handles))]); err != nil {
			return err
		}
	}
	s.network.read = (one.cpu() - before) / reads

	events := make([]*kgo.Record, edits)
	for i := range events {
		events[i] = cellEdit(handles[rand.IntN(len(handles))], i, deviceCells, rand.Int64N(1<<32))
	}
	before = one.cpu()
	err := errors.Join(s.producer.ProduceSync(ctx, events...).FirstErr(), s.awaitEdits(ctx, edits))
	s.network.edit = (one.cpu() - before) / edits
	return err
}

// readDevice fails unless the replica answers with all of a device's cells.
func (i *instance) readDevice(ctx context.Context, handle string) error {
	path := "/ncmp/v1/ch/" + handle + "/data/ds/ncmp-datastore:operational?include-descendants=true&resourceIdentifier=/"
	if status, body, err := i.replica.Get(ctx, path); status != http.StatusOK || strings.Count(body, `"radio"`) != deviceCells {
		return errors.Join(fmt.Errorf("%s answered %d: %.200s", path, status, body), err)
	}
	return nil
}
