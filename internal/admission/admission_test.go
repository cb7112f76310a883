package admission

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/routing"
	"github.com/cmrelay/cmrelay/internal/subscription"
	"github.com/cmrelay/cmrelay/internal/yang/modules"
	"github.com/cmrelay/cmrelay/internal/yang/path"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
	"github.com/cmrelay/cmrelay/tables"
	"github.com/cmrelay/cmrelay/tables/tenant"
)

// set writes a row into a replica's copy of a table.
func set[T any](t *testing.T, s *routing.Subscriptions, table func(topics.Names) string, key string, row T) {
	t.Helper()
	names := topics.Names{Group: "g"}
	rows, err := s.Tables(names).Storage(table(names), 0)
	value, encodeErr := versioned.Marshal(row)
	if err := errors.Join(err, encodeErr, rows.Set(key, value)); err != nil {
		t.Fatal(err)
	}
}

func TestTheLimitOnACMHandleIsEachClientsOwnAndExactWithinABatch(t *testing.T) {
	s := routing.NewSubscriptions(path.ListKeys{})
	live := tables.Registration{Live: true, Terms: subscription.Terms{{Targets: []string{"CH-1"}}}}
	for n := range maxSubscribers - 1 {
		set(t, s, topics.Names.RegistryTable, fmt.Sprint("A-", n), live)
	}
	batch := NewBatch(Config{Subscriptions: s})
	ask := func(client, id, target string, refused bool) {
		t.Helper()
		if refusal := batch.checkLimits(client, subscription.Request{ID: id, Terms: subscription.Terms{{Targets: []string{target}}}}); (refusal != nil) != refused {
			t.Errorf("%s on %s: %+v", id, target, refusal)
		}
	}
	ask("A", "A-last", "CH-1", false)
	batch.wrote("A-last", live)
	ask("A", "A-more", "CH-1", true)
	ask("A", "A-more", "CH-2", false)
	ask("A", "A-last", "CH-1", false)
	ask("B", "B-1", "CH-1", false)
	batch.wrote("A-0", tables.Registration{})
	ask("A", "A-more", "CH-1", false)
}

func TestQuotasCountAllOfAClientsSubscriptions(t *testing.T) {
	s := routing.NewSubscriptions(path.ListKeys{})
	set(t, s, topics.Names.ClientsTable, "A", tenant.Client{Settings: tenant.Settings{Quotas: tenant.Quotas{Targets: new(3), Filters: new(1)}}})
	batch := NewBatch(Config{Subscriptions: s})
	batch.wrote("A-1", tables.Registration{Live: true, Terms: subscription.Terms{{Targets: []string{"1", "2"}, Filters: []string{"/a", "/b", "/c"}}}})
	for _, c := range []struct {
		id, targets, filters, want string
	}{
		{"A-2", "3", "", ""}, {"A-2", "3 4", "", "4 targets"}, {"A-2", "3", "/a", "4 filters"}, {"A-1", "1 2 3", "/a /b", ""},
	} {
		terms := subscription.Terms{{Targets: strings.Fields(c.targets), Filters: strings.Fields(c.filters)}}
		refusal := cmp.Or(batch.checkLimits("A", subscription.Request{ID: c.id, Terms: terms}), &subscription.Refusal{})
		if (refusal.Reason == subscription.OverQuota) != (c.want != "") || !strings.Contains(refusal.Detail, c.want) {
			t.Errorf("%+v gives %+v", c, refusal)
		}
	}
}

func TestWarningsAboutTargetsAndFilters(t *testing.T) {
	s := routing.NewSubscriptions(path.ListKeys{})
	warning := func(target string, filters ...string) string {
		return Warning(s, "A", subscription.Terms{{Targets: []string{target}, Filters: filters}}, nil)
	}
	if got := warning("ch-9"); got != "" {
		t.Errorf("without an inventory, a plain id has the warning %q", got)
	}
	set(t, s, topics.Names.DevicesTable, "ch-1", inventory.Device{Facts: inventory.Facts{AlternateID: "/S=W/M=1", Properties: inventory.NewProperties(map[string]string{"site": "w"})}})
	for got, want := range map[*string]string{
		new(warning("ch-1", "/p")): "", new(warning("*")): "", new(warning("/S[id='W']")): "", new(warning("/S=W/M=1")): "", new(warning("@site=w")): "",
		new(warning("ch-9")): "No known device", new(warning("/S=E")): "No known device", new(warning("@site=e")): "No known device",
		new(warning("/S=W/M=1/Fn")): "No known device", new(warning("/Typo")): "No known device", new(warning("/S/M=2")): "No known device",
		new(warning("gnb-*")): "no wildcard", new(warning("/S=W*")): "no wildcard", new(warning("ch-1", "//Cell")): "misses the deletion",
		new(Warning(s, "A", subscription.JobTerms("/S=W/M=1/Fn"), &subscription.Job{})):               "",
		new(Warning(s, "A", subscription.JobTerms("/S=E/M=1/Fn"), &subscription.Job{})):               "No known device",
		new(Warning(s, "A", subscription.JobTerms("/S=W/M=1/Fn"), &subscription.Job{NoClient: true})): "no client's topic",
	} {
		if !strings.Contains(*got, want) || want == "" && *got != "" {
			t.Errorf("got the warning %q, want %q", *got, want)
		}
	}
}

func TestASubscriptionGetsRecordsOfItsOwnBesideAFullRow(t *testing.T) {
	s := routing.NewSubscriptions(path.ListKeys{})
	row := make(tables.Routes, maxSubscribers)
	for i := range row {
		row[i] = tables.FormatRoute(fmt.Sprintf("A-%d", i), 1, []int{0, 1})
	}
	for _, entries := range []int{maxSubscribers - 1, maxSubscribers} {
		set(t, s, topics.Names.RoutesTable, "CH-1", row[:entries])
		input := tables.RegistryInput{Request: &subscription.Request{Kind: subscription.Create, ID: "B-1", Terms: subscription.Terms{{Targets: []string{"CH-1"}}}}}
		if NewBatch(Config{Subscriptions: s}).prepare(&input); input.OwnRecords != (entries == maxSubscribers) {
			t.Errorf("with %d entries, it has its own: %t", entries, input.OwnRecords)
		}
	}
}

func TestAPredicateOnALeafThatIsNoKey(t *testing.T) {
	outline, err := modules.Read("../yang/difference/testdata/plant")
	if err != nil {
		t.Fatal(err)
	}
	s := routing.NewSubscriptions(path.ListKeys{})
	set(t, s, topics.Names.SchemasTable, "plant", schema.Stored{Outline: outline})
	set(t, s, topics.Names.DevicesTable, "ch-1", inventory.Device{Facts: inventory.Facts{AlternateID: "/S=W/M=1", ModuleSetTag: "plant"}})
	for filter, refused := range map[string]bool{
		"/site/unit[id='a']/cell[index=1]": false, "/site/unit=a/cell[mode=*]": false, "//hop[kind='k']": false, "/site/unit[typo=1]": false, "/site/vendor/x[k=1]": false,
		"/site/unit[mode='on']": true, "//cell[index=1 and name='x']/pci": true, "/site[owner='o']": true, "/note | //log[code=1]": true,
		"//fan[speed=1]": true, "/S=W/M/site/unit[mode='on']": true,
	} {
		for _, target := range []string{"ch-1", "/S=W", "*", "unknown"} {
			request := subscription.Request{Terms: subscription.Terms{{Targets: []string{target}, Filters: []string{filter}}}}
			if why := needsSync(s, "A", request); strings.Contains(why, "syncOnStart") != (refused && target != "unknown") {
				t.Errorf("%s on %s: %q", filter, target, why)
			}
			if request.Options.SyncOnStart = true; needsSync(s, "A", request) != "" {
				t.Errorf("%s on %s is refused with syncOnStart", filter, target)
			}
		}
	}
	for selector, refused := range map[string]bool{`/S[id="W"]/M[id="1"]/site/unit[id="a"]`: false, `/S[id="W"]/M/site/unit[mode="on"]`: true} {
		for _, job := range []subscription.Job{{}, {NoClient: true}} {
			if why := needsSync(s, "A", subscription.Request{Terms: subscription.JobTerms(selector), Job: &job}); (why != "") != (refused && !job.NoClient) {
				t.Errorf("%s in the job %+v: %q", selector, job, why)
			}
		}
	}
	for filter, warned := range map[string]bool{
		"/site/unit[mode='on']": false, "//cell[radio/power>1 or not(radio)]/pci": false, "/site[vendor/x/y>1]": false, "/site/*[weight>1]": false,
		"/site/unit[typo>1]": true, "/site/unit[cell/pci>1]": true, "/site/unit/cell[radio>1]": true, "/site/unit[mode!=on]/typo": true,
	} {
		if got := Warning(s, "A", subscription.Terms{{Targets: []string{"ch-1"}, Filters: []string{filter}}}, nil); (got != "") != warned {
			t.Errorf("%s has the warning %q", filter, got)
		}
	}
}
