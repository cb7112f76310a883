package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

const (
	readsStep  = "large-reads"
	readsTrial = "cmrelay, ten reads and ten pages at once"
	// largeCells make a device of 50 MB.
	largeCells  = 50_000
	readsAtOnce = 10
	readHandle  = "large"
	wholeDevice = "/ncmp/v1/ch/" + readHandle + "/data/ds/ncmp-datastore:operational?include-descendants=true"
)

// largeReads asks the device's owner, and then a replica that has no cache. The peak memory includes the load.
func largeReads(ctx context.Context, s *trialRun) error {
	device := harness.Device(largeCells)
	if err := s.loadLarge(ctx, readHandle, device); err != nil {
		return err
	}
	other, err := cmrelay("--common-topic=", "--roles=forward")(ctx, s.bench, s.fixture)
	if err != nil {
		return err
	}
	s.running = append(s.running, other)
	if err := other.ready(ctx); err != nil {
		return err
	}
	for i, name := range []string{"its owner", "another replica"} {
		one := s.running[i]
		before, cpu := one.peakMemory(), one.cpu()
		if err := readAtOnce(ctx, one, len(device)); err != nil {
			return err
		}
		s.note("%d reads and as many pages of a device of %d MB took the peak memory of %s from %.0f to %.0f MB, and %.1f s of its CPU.",
			readsAtOnce, len(device)/1e6, name, before, one.peakMemory(), (one.cpu() - cpu).Seconds())
	}
	return nil
}

func readAtOnce(ctx context.Context, from *instance, deviceBytes int) error {
	group, ctx := errgroup.WithContext(ctx)
	get := func(path string, isRight func(body string) bool) {
		group.Go(func() error {
			status, body, err := from.replica.Get(ctx, path)
			if err == nil && (status != http.StatusOK || !isRight(body)) {
				return fmt.Errorf("%s gives %d and %d bytes: %.200s", path, status, len(body), body)
			}
			return err
		})
	}
	for range readsAtOnce {
		get(wholeDevice, func(body string) bool { return len(body) == deviceBytes })
		get("/device?path=/&handle="+readHandle, func(body string) bool { return strings.Contains(body, "setting-11") })
	}
	return group.Wait()
}
