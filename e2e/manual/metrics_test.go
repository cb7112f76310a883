package manual

import (
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/generatedtest"
)

func TestRulesDashboardAndManualNameTheMetricsOfARealScrape(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	steps.WithNCMP(t, d)
	first := d.Start()
	tr := steps.NewTraffic(t, d)
	steps.BreakTopic(t, d, "deleted", d.Topic("A"))
	tr.Send(10)
	d.AwaitMetric(10, steps.HeldGauge)
	plugin := steps.TellPlugins(t, d, "predicates", "dmi")
	second := d.Start()
	plugin.Answer(plugin.Next(), true)
	d.AwaitMetric(1, "cmrelay_plugin_answers_total")
	d.AwaitMetric(0, "cmrelay_lag_records")

	var scrapes string
	for _, replica := range []*harness.Replica{first, second} {
		if replica.Alive() == nil {
			_, scrape, err := replica.Get(harness.Context(t), "/metrics")
			harness.Check(t, err)
			scrapes += scrape
		}
	}
	generatedtest.Check(t, "docs/metrics.md", "go test ./e2e/manual -run Scrape", metricsReference(scrapes))
	for _, file := range []string{"deploy/prometheus/alerts.yml", "deploy/grafana/cmrelay.json", "docs/runbook.md"} {
		for _, name := range regexp.MustCompile(`\b(cmrelay|cps|process)_\w+`).FindAllString(steps.RepositoryFile(t, file), -1) {
			scraped := regexp.MustCompile(`(?m)^(# HELP )?` + name + `\b`).MatchString(scrapes)
			if !scraped && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
				t.Errorf("%s names %s, which the scrape lacks", file, name)
			}
		}
	}
}

// metricsReference has a row for each of cmrelay's own metrics in some scrapes.
func metricsReference(scrapes string) string {
	family := regexp.MustCompile(`(?m)^# HELP ((?:cmrelay|cps)_\w+) (.*)\n# TYPE \w+ (\w+)\n(.*)`)
	label := regexp.MustCompile(`[{,](\w+)="`)
	rows := map[string]string{}
	for _, found := range family.FindAllStringSubmatch(scrapes, -1) {
		name, help, kind, firstSeries := found[1], found[2], found[3], found[4]
		var labels []string
		for _, l := range label.FindAllStringSubmatch(firstSeries, -1) {
			if l[1] != "le" {
				labels = append(labels, "`"+l[1]+"`")
			}
		}
		rows[name] = fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, kind, strings.Join(labels, ", "), help)
	}
	return "\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n" + strings.Join(slices.Sorted(maps.Values(rows)), "")
}
