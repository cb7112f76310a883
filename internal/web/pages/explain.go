package pages

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/codecs/notification"
	"github.com/cmrelay/cmrelay/internal/device"
	"github.com/cmrelay/cmrelay/internal/yang/match"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

const (
	maxEventBytes = 1 << 20
	// maxFormBytes has room for an event of line breaks, each of which a form may send as six bytes.
	maxFormBytes = 6*maxEventBytes + 64<<10
	// shownVerdicts is the number of edits times clients on one page. One client always gets all its edits.
	shownVerdicts = 500

	// maxExampleBytes is the largest cached tree that the form starts with.
	maxExampleBytes = 64 << 10

	exampleEvent = `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"edit":[
  {"operation":"replace","target":%q,"value":%s}
]}}}}}`
)

type explainPage struct {
	Handle, Client, Event string
	Problem               error

	At time.Time // zero until an event is explained
	match.Explanation
	Device   listedDevice
	Verdicts []verdict
	Getting  int
	Paging   paging
}

type verdict struct {
	match.Verdict
	Owner client
}

func (s *Site) explain(v *visit) {
	v.Still = true
	p := &explainPage{}
	v.show("explain", "Explain", "explain", p)
	err := v.request.ParseForm()
	p.Handle, p.Client = v.field("handle"), v.field("client")
	if v.request.Method != http.MethodPost {
		p.Event = s.example(v, p.Handle)
		return
	}
	p.Event = strings.ReplaceAll(strings.TrimPrefix(v.id("event"), "\ufeff"), "\r\n", "\n")
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge || len(p.Event) > maxEventBytes:
		v.status, p.Event = http.StatusRequestEntityTooLarge, ""
		p.Problem = fmt.Errorf("the event is larger than this page's limit of %d MiB: cmrelay explain takes larger ones", maxEventBytes>>20)
	case err != nil:
		v.status, p.Problem = http.StatusBadRequest, fmt.Errorf("the form can't be read: %w", err)
	default:
		s.judge(v, p)
	}
}

// example is the event that the form starts with. For a cached device it replaces the whole tree, which shows what each client gets of it.
func (s *Site) example(v *visit, id string) string {
	if d := s.deviceOf(v.tables, id); d.DataSync {
		reading, err := s.replica.ReadCache(v.request.Context(), device.Query{Handle: d.Handle, Window: tree.Window{Bytes: maxExampleBytes}})
		if err == nil && !reading.Rest.More && len(reading.Node) <= maxExampleBytes {
			return fmt.Sprintf(exampleEvent, "/", reading.Node)
		}
	}
	return fmt.Sprintf(exampleEvent, "/p", `{"c1":{"speed":100},"c3":{"speed":10}}`)
}

// judge explains for one page of clients, since each verdict may hold a copy of the event, in the process that forwards.
// Those that get a copy come first, and then those that take the device.
func (s *Site) judge(v *visit, p *explainPage) {
	const gets, takes, other = 0, 1, 2
	s.suspensions.refresh() // The brokers answer while the event is matched.
	candidates := slices.DeleteFunc(v.tables.Candidates(p.Handle), func(c match.Subscriber) bool { return p.Client != "" && c.Client != p.Client })
	if len(candidates) == 0 && p.Client != "" {
		p.Problem = errors.New("this client has no subscription")
		return
	}
	ranks := map[string]int{}
	for _, c := range candidates { // Every client comes before the subscribers.
		if ranks[c.Client] = takes; c.Elsewhere {
			ranks[c.Client] = other
		}
	}
	var event notification.Event
	device, value := v.tables.Device([]byte(p.Handle)), []byte(p.Event)
	matcher := match.Matcher{OnlyClients: true}
	copies, _ := matcher.Copies(device, &event, value) // Explain gives the reason for an error.
	for _, c := range copies {
		if _, listed := ranks[c.Client]; listed {
			ranks[c.Client], p.Getting = gets, p.Getting+1
		}
	}
	names := slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], natural(a, b)) })
	names, p.Paging = pageOf(v, names, min(pageSize, max(1, shownVerdicts/max(1, len(event.Edits())))))
	p.Explanation = match.Explain(device, value, slices.DeleteFunc(candidates, func(c match.Subscriber) bool { return !slices.Contains(names, c.Client) }))
	p.At, p.Device = time.Now(), s.deviceOf(v.tables, p.Handle)
	clients := s.allClients(v)
	for _, one := range p.Clients {
		p.Verdicts = append(p.Verdicts, verdict{one, clients[one.Client]})
	}
	slices.SortFunc(p.Verdicts, func(a, b verdict) int { return slices.Index(names, a.Client) - slices.Index(names, b.Client) })
}
