package loadtest

import (
	"math"
	"time"

	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/loadtest/workload"
)

// headroom is the share of its measured rate that a replica is planned for. The rest works off backlogs.
const headroom = 0.5

// With partitionsPerOwner, no replica has more than a quarter above its share of the cache.
const partitionsPerOwner, maxCachePartitions = 4, 128

// Report is what a test found. Rates are in events a second.
type Report struct {
	FlatOutRate       float64        `json:"flatOutRate,omitempty"`
	CPUMicrosPerEvent float64        `json:"cpuMicrosPerEvent,omitempty"`
	SteadyRate        float64        `json:"steadyRate"`
	P50Millis         float64        `json:"p50Millis"`
	P99Millis         float64        `json:"p99Millis"`
	Lag               int64          `json:"lag"`
	Copies            workload.Tally `json:"copies"`
	// Cache is missing unless the workload is synced.
	Cache *CacheCost `json:"cache,omitempty"`
	// Sizing is missing if no rate was shown that one replica can keep.
	Sizing *Sizing `json:"sizing,omitempty"`
}

// CacheCost is what one replica took for each device.
type CacheCost struct {
	LoadMillis     float64 `json:"loadMillis"`
	SnapshotMillis float64 `json:"snapshotMillis"` // for all of the device's clients
	DiskBytes      float64 `json:"diskBytes"`
}

// Sizing is derived from one replica's rate, as if replicas added up and the brokers kept pace.
type Sizing struct {
	Rate       float64 `json:"rate"`
	PerReplica float64 `json:"perReplica"`
	Replicas   int     `json:"replicas"` // with one to spare
	Partitions int     `json:"partitions"`
	// Cache is missing unless the workload is synced.
	Cache *CacheSizing `json:"cache,omitempty"`
}

// CacheSizing is for the replicas that are left when the spare one is gone.
type CacheSizing struct {
	Devices    int `json:"devices"`
	Partitions int `json:"partitions"`
	// DiskBytes is for each replica, with as much again for compaction.
	DiskBytes float64 `json:"diskBytes"`
	// FillSeconds is for loading all devices, and for their first snapshots.
	FillSeconds float64 `json:"fillSeconds"`
}

func size(plan Plan, perReplica float64, concurrency int) *Sizing {
	rate := max(plan.Peak, plan.Daily/(24*time.Hour).Seconds())
	replicas := int(math.Ceil(rate/perReplica)) + 1
	return &Sizing{Rate: rate, PerReplica: perReplica, Replicas: replicas, Partitions: replicas * concurrency}
}

func sizeCache(devices, replicas int, each CacheCost) *CacheSizing {
	share := float64(devices) / float64(min(maxCachePartitions, max(1, replicas-1)))
	return &CacheSizing{
		Devices: devices, Partitions: min(maxCachePartitions, max(device.DefaultPartitions, partitionsPerOwner*replicas)),
		DiskBytes: 2 * share * each.DiskBytes, FillSeconds: share * (each.LoadMillis + each.SnapshotMillis) / 1000,
	}
}
