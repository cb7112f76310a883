package manual

import (
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestPromtoolAndComposeAcceptOurFiles(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"promtool check config deploy/prometheus/prometheus.yml",
		"promtool test rules deploy/prometheus/alerts_test.yml",
		"docker-compose config --quiet",
	} {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			cmd := exec.CommandContext(harness.Context(t), harness.Tool(t, words[0]), words[1:]...)
			steps.RunTool(t, cmd, "")
		})
	}
}

func TestEachAlertHasARuleTestAndARunbookEntry(t *testing.T) {
	t.Parallel()
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(steps.RepositoryFile(t, "deploy/prometheus/alerts.yml"), -1)
	if len(alerts) == 0 {
		t.Fatal("no alert was found")
	}
	for _, alert := range alerts {
		for file, text := range map[string]string{"docs/runbook.md": "## " + alert[1], "deploy/prometheus/alerts_test.yml": "alertname: " + alert[1]} {
			if !strings.Contains(steps.RepositoryFile(t, file), text+"\n") {
				t.Errorf("%s lacks %q", file, text)
			}
		}
	}
}

func TestRulesDashboardAndManualNameTheMetricsOfARealScrape(t *testing.T) {
	d := suite.Deploy(t, "A", "B")
	steps.WithNCMP(t, d)
	d.Start()
	tr := steps.NewTraffic(t, d)
	steps.BreakTopic(t, d, "deleted", d.Topic("A"))
	tr.Send(10)
	d.AwaitMetric(10, steps.HeldGauge)
	plugin := steps.TellPlugins(t, d, "predicates", "dmi")
	d.Start()
	plugin.Answer(plugin.Next(), true)
	d.AwaitMetric(1, "cmrelay_plugin_answers_total")
	d.AwaitMetric(0, "cmrelay_lag_records")

	metricName, histogramPart := regexp.MustCompile(`\b(cmrelay|cps|process)_\w+`), regexp.MustCompile(`_(bucket|count|sum)$`)
	scraped, manual := map[string]bool{}, steps.RepositoryFile(t, "docs/metrics.md")
	for series := range d.Metrics() {
		name := metricName.FindString(series)
		family := histogramPart.ReplaceAllString(name, "")
		scraped[name], scraped[family] = true, true
		if strings.HasPrefix(name, "c") && !strings.Contains(manual, "`"+family+"`") {
			t.Errorf("docs/metrics.md lacks %s", family)
		}
	}
	for _, file := range []string{"deploy/prometheus/alerts.yml", "deploy/grafana/cmrelay.json", "docs/metrics.md", "docs/runbook.md"} {
		for _, name := range metricName.FindAllString(steps.RepositoryFile(t, file), -1) {
			if !scraped[name] && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
				t.Errorf("%s names %s, which the scrape lacks", file, name)
			}
		}
	}
}
