package pages

import (
	"slices"

	"github.com/cmrelay/cmrelay/internal/admin/deadletters"
	"github.com/cmrelay/cmrelay/internal/admin/diagnose"
	"github.com/cmrelay/cmrelay/internal/kafka/delivery"
	"github.com/cmrelay/cmrelay/internal/metrics"
	"github.com/cmrelay/cmrelay/internal/settings"
)

const shownSuspended = 10

type overview struct {
	Config settings.Config
	State  metrics.State
	Ready  bool

	Cluster                clusterState
	Letters                deadletters.Recent
	ClusterErr, LettersErr error
	// Cache is nil if no device is cached, and until the owners have answered.
	Cache *diagnose.Cache

	In, Out, Delay, Lag   chart
	LagKnown              bool
	Stages                []stage
	Suspended             []client
	Clients, AllSuspended int
}

type stage struct {
	diagnose.Stage
	// Monitor numbers its page in goka's monitor, or is -1 if it doesn't run here.
	Monitor int
	Held    int // partitions
	Rate    float64
}

func (s *Site) overview(v *visit) {
	o := overview{Config: s.cfg, State: s.replica.State(), Ready: v.NotReady == nil}
	s.letters.refresh() // All are asked at once, so that the page waits only once.
	s.suspensions.refresh()
	s.cache.refresh()
	o.Cluster, o.ClusterErr = s.clusterState.latest()
	o.Letters, o.LettersErr = s.letters.latest()
	o.Cache, _ = s.cache.latest()
	samples, rates := s.sampler.read()
	o.In = chartOf(samples, func(s sample) float64 { return s.in })
	o.Out = chartOf(samples, func(s sample) float64 { return s.out })
	o.Delay = chartOf(samples, func(s sample) float64 { return s.delay })
	o.Lag = chartOf(samples, func(s sample) float64 { return s.lag })
	o.LagKnown = len(samples) > 0 && samples[len(samples)-1].lagKnown

	known := o.Cluster.Stages
	if known == nil {
		known = diagnose.StagesOf(s.cfg.Names, s.cfg.SplitPartitions > 0)
	}
	for _, one := range known {
		here := stage{Stage: one, Rate: rates.byGroup[one.Group]}
		if here.Monitor = slices.IndexFunc(o.State.Groups, func(g *delivery.Group) bool { return g.Name() == one.Group }); here.Monitor >= 0 {
			here.Held = len(o.State.Groups[here.Monitor].Progress())
		}
		o.Stages = append(o.Stages, here)
	}
	clients := s.allClients(v).sorted()
	o.Clients = len(clients)
	suspended := slices.DeleteFunc(clients, func(c client) bool { return c.Reason == "" })
	o.Suspended, o.AllSuspended = suspended[:min(shownSuspended, len(suspended))], len(suspended)
	v.show("overview", "Overview", "overview", o)
}
