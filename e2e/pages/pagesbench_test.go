package pages

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// BenchmarkPages asks the built binary for each page, with 500,000 devices, 1,000 registered clients, 5,001 subscriptions and
// 10,000 dead letters. Each device is alone in a region of its own, as under 3GPP's MeContext.
func BenchmarkPages(b *testing.B) {
	d := harness.Deploy(b, suite.Cluster(b), steps.Numbered("C", 1000)...)
	r := d.Start()
	// These commands come first, because each reads the whole inventory.
	grants := strings.Join(steps.Numbered(`"C`, 1000), `":{"allowFilters":["/p"]},`) + `":{}`
	harness.Check(b, steps.ResultSays(d.Run(`{"format":1,"clients":{`+grants+`}}`, "import", "-f", "-"), 0))
	harness.Check(b, steps.ResultSays(d.Run("", "cache", "enable", "gnb-7"), 0))
	region := func(i int) string { return fmt.Sprintf("/SubNetwork=Europe/SubNetwork=R%d", i%50) }
	for part := range slices.Chunk(steps.IDRange(0, 500_000), 50_000) {
		table := []byte("cm-handle,alternate-id,site\n")
		for _, i := range part {
			table = fmt.Appendf(table, "gnb-%d,%s/MeContext=NR%[1]d/ManagedElement=NR%[1]d,s%[3]d\n", i, region(i), i%100)
		}
		harness.Check(b, steps.ResultSays(d.Run(string(table), "device", "import", "--timeout=2m", "-f", "-"), 0))
	}
	var records []*kgo.Record
	for i := range 5000 {
		target := []string{"*", region(i / 5), fmt.Sprint("@site=s", i/5%100), "gnb-7", fmt.Sprint("gnb-", i)}[i%5]
		records = append(records, d.Create(fmt.Sprintf("C%d-%d", i/5, i), []string{target}, "/p/c1", fmt.Sprint("/p/cell=", i)))
	}
	d.Publish(records...)
	d.AwaitMetric(5000, "cmrelay_subscriptions")
	records = nil
	for range 10_000 {
		records = append(records, &kgo.Record{Key: []byte("gnb-12"), Value: []byte("{")})
	}
	d.Publish(records...)
	d.Drain()
	// The region's 10,000 devices are never loaded, so the copy lacks them all.
	d.Publish(d.Request(harness.CreateType, steps.WithMembers(harness.CreateBody("C8-synced", []string{region(7)}, "/p"), `"syncOnStart":true`)))
	d.Publish(harness.Event("gnb-7", 1, harness.Edit("merge", "/p/c9", `{"leaf":"cached"}`)))
	told := d.Tail(d.Topic("C8"))
	harness.EventuallyTrue(b, "the client is told synced", func() bool {
		return slices.ContainsFunc(told.Records(), func(record *kgo.Record) bool {
			notice, _, _ := stream.ReadNotice(record) // Any other record gives none.
			return notice.Notice == stream.Synced
		})
	})

	const cpu = "process_cpu_seconds_total"
	form := url.Values{"handle": {"gnb-7"}, "event": {harness.Body(slices.Repeat([]string{harness.Edit("merge", "/p", `{"c1":1,"c2":2}`)}, 60)...)}}
	for _, page := range []struct{ name, path, shows string }{
		{"overview", "/", "500,000"},
		{"clients", "/clients", "1,000"},
		{"client", "/client?name=C7", "C7-35"},
		{"subscriptions", "/subscriptions?page=100", "5,001"},
		{"subscriptions-search", "/subscriptions?q=GNB-7", "2,031"},
		{"subscriptions-no-match", "/subscriptions?q=gnb-x", "No subscription to show"},
		{"subscriptions-property", "/subscriptions?q=@site=s7", "1,010"},
		{"subscription", "/subscription?id=C7-36", "R7"},
		{"client-copy", "/client?name=C8", "10,000 missing"},
		{"subscription-copy", "/subscription?id=C8-synced", "10,000 missing"},
		{"subscriptions-region", "/subscriptions?q=" + region(7), "1,021"},
		{"devices", "/devices", "500,000"},
		{"devices-region", "/devices?region=/SubNetwork=Europe&after=gnb-250000", "gnb-250001"},
		{"devices-leaves", "/devices?region=" + region(7), "10,000 of"},
		{"devices-search", "/devices?q=element=nr4999", "111 of"},
		{"devices-property", "/devices?q=@site=s7", "5,000 of"},
		{"devices-commas", "/devices?q=R7,MeContext=NR4999", "2 of"},
		{"devices-all-match", "/devices?q=managedelement", "gnb-24"},
		{"devices-no-match", "/devices?q=North+West,+ManagedElement", "no such device"},
		{"device", "/device?handle=gnb-7&node=/p/c9", "&#34;cached"},
		{"device-json", "/device?handle=gnb-7&path=/p", "&#34;cached"},
		{"dead-letters-client", "/dead-letters?client=C7", "Page 1 of 400"},
		{"dead-letters", "/dead-letters?q=gnb", "Page 1 of 400"},
		{"dead-letter", "/dead-letter?id=5000", "Original value"},
		{"explain", "/explain", "1,000 of 1,000"},
		// These come last, because they go on beside the later pages.
		{"query", "/query?filter=//leaf", "Devices asked"},
		{"query-region", "/query?filter=//leaf&target=" + region(7), "Devices asked"},
	} {
		b.Run(page.name, func(b *testing.B) {
			// The first visits count too, though they may still lack what only the brokers know.
			var slowest time.Duration
			visit := func() error {
				defer func(start time.Time) { slowest = max(slowest, time.Since(start)) }(time.Now())
				method, body := http.MethodGet, ""
				if page.path == "/explain" {
					method, body = http.MethodPost, form.Encode()
				}
				request, err := http.NewRequestWithContext(b.Context(), method, "http://"+r.Address+page.path, strings.NewReader(body))
				harness.Check(b, err)
				request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
				response, err := http.DefaultClient.Do(request)
				harness.Check(b, err)
				defer response.Body.Close()
				if text, _ := io.ReadAll(response.Body); !strings.Contains(string(text), page.shows) {
					return fmt.Errorf("the page lacks %q: %.3000s", page.shows, text)
				}
				return nil
			}
			harness.Eventually(b, visit)
			before := d.Metrics().Sum(cpu)
			for b.Loop() {
				harness.Check(b, visit())
			}
			b.ReportMetric(1000*(d.Metrics().Sum(cpu)-before)/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(slowest.Milliseconds()), "slowest-ms")
		})
	}
}
