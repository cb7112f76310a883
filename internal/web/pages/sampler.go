package pages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/metrics"
)

// chartSamples is how many seconds the charts show.
const chartSamples = 120

// lagLife is how long a partition's end counts as known.
const lagLife = 5 * time.Second

// sample is one second of this replica's forwarder.
type sample struct {
	in, out, delay, lag float64
	lagKnown            bool
}

// totals are counters at one moment.
type totals struct {
	at      time.Time
	read    map[string]map[int32]delivery.Progress // by group
	written map[string]delivery.Volume             // by topic
	copies  map[string]delivery.Volume             // by client
}

// rates are per second.
type rates struct{ byGroup, byTopic map[string]float64 }

// sampler turns the replica's counters into rates, and remembers the last minutes.
type sampler struct {
	mu      sync.Mutex
	samples []sample
	rates   rates
}

func (p *sampler) run(ctx context.Context, names topics.Names, state func() metrics.State) {
	var before totals
	for kafka.Sleep(ctx, time.Second) {
		before = p.take(names, state(), before)
	}
}

func (p *sampler) take(names topics.Names, state metrics.State, before totals) totals {
	now := totals{at: time.Now(), read: map[string]map[int32]delivery.Progress{}}
	seconds, r := now.at.Sub(before.at).Seconds(), rates{map[string]float64{}, map[string]float64{}}
	s := sample{lagKnown: state.Forwarder != nil && state.Forwarder.Ready() == nil}
	for _, group := range state.Groups {
		name := group.Name()
		now.read[name] = group.Progress()
		for number, progress := range now.read[name] {
			// A counter starts again when its partition is assigned anew.
			read := max(0, progress.Read.Records-before.read[name][number].Read.Records)
			r.byGroup[name] += float64(read) / seconds
			if group != state.Forwarder {
				continue
			}
			s.lagKnown = s.lagKnown && now.at.Sub(progress.Measured) < lagLife
			if s.lag += float64(progress.Lag); read > 0 {
				s.delay = max(s.delay, progress.Delay.Seconds())
			}
		}
	}
	if state.Forwarder != nil {
		s.in = r.byGroup[state.Forwarder.Name()]
	}
	now.written, now.copies = state.Written(), state.Copies(names)
	for topic, volume := range now.written {
		r.byTopic[topic] = float64(max(0, volume.Records-before.written[topic].Records)) / seconds
	}
	for client, volume := range now.copies {
		if last, known := before.copies[client]; known { // A client that comes back has its old count.
			s.out += float64(max(0, volume.Records-last.Records)) / seconds
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.samples, p.rates = append(p.samples[max(0, len(p.samples)+1-chartSamples):], s), r
	return now
}

func (p *sampler) read() ([]sample, rates) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.samples), p.rates
}

// chart is a figure now, and its past as the points of an SVG line in a box of 120 by 40.
type chart struct {
	Now, Peak  float64
	Line, Area string
}

func chartOf(samples []sample, figure func(sample) float64) chart {
	var c chart
	for _, s := range samples {
		c.Now, c.Peak = figure(s), max(c.Peak, figure(s))
	}
	var line strings.Builder
	for i, s := range samples {
		fmt.Fprintf(&line, "%.1f,%.1f ", float64(i)*120/float64(max(1, len(samples)-1)), 39-34*figure(s)/max(c.Peak, 1e-9))
	}
	c.Line, c.Area = line.String(), "0,40 "+line.String()+"120,40"
	return c
}
