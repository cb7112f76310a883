// Package preload fills a deployment's cache for the tests, the fault run and the benchmark, without a process for each device.
package preload

import (
	"context"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/loadtest"
	"github.com/cmrelay/cmrelay/internal/settings"
)

// Devices is [loadtest.Load] with the same data for each cm-handle.
func Devices(ctx context.Context, brokers []string, group string, handles []string, data []byte) error {
	cfg := settings.Config{Connection: kafka.Connection{Brokers: brokers}, Names: topics.Names{Group: group}}
	return loadtest.Load(ctx, cfg, handles, func(int) []byte { return data })
}
