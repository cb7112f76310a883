package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

func repositoryFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../" + name)
	harness.Check(t, err)
	return string(text)
}

// needsNoBroker keeps a test from running twice in CI.
func needsNoBroker(t *testing.T) {
	t.Helper()
	if harness.Real() {
		t.Skip("make test runs it")
	}
	t.Parallel()
}

func TestPromtoolAndComposeAcceptOurFiles(t *testing.T) {
	needsNoBroker(t)
	for _, command := range []string{
		"promtool check config deploy/prometheus/prometheus.yml",
		"promtool test rules deploy/prometheus/alerts_test.yml",
		"docker-compose config --quiet",
	} {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			cmd := exec.CommandContext(harness.Context(t), harness.Tool(t, words[0]), words[1:]...)
			cmd.Dir = ".."
			runTool(t, cmd, "")
		})
	}
}

func TestEachAlertHasARuleTestAndARunbookEntry(t *testing.T) {
	needsNoBroker(t)
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(repositoryFile(t, "deploy/prometheus/alerts.yml"), -1)
	if len(alerts) == 0 {
		t.Fatal("no alert was found")
	}
	for _, alert := range alerts {
		for file, text := range map[string]string{"docs/runbook.md": "## " + alert[1], "deploy/prometheus/alerts_test.yml": "alertname: " + alert[1]} {
			if !strings.Contains(repositoryFile(t, file), text+"\n") {
				t.Errorf("%s lacks %q", file, text)
			}
		}
	}
}

func TestRulesDashboardAndManualNameTheMetricsOfARealScrape(t *testing.T) {
	d := deploy(t, "A", "B")
	withNCMP(t, d)
	d.Start()
	tr := newTraffic(t, d)
	breakTopic(t, d, "deleted", d.Topic("A"))
	tr.send(10)
	d.AwaitMetric(10, heldGauge)
	plugin := tellPlugins(t, d, "predicates", "dmi")
	d.Start()
	plugin.answer(plugin.next(), true)
	d.AwaitMetric(1, "cmrelay_plugin_answers_total")
	d.AwaitMetric(0, "cmrelay_lag_records")

	metricName, histogramPart := regexp.MustCompile(`\b(cmrelay|cps|process)_\w+`), regexp.MustCompile(`_(bucket|count|sum)$`)
	scraped, manual := map[string]bool{}, repositoryFile(t, "docs/metrics.md")
	for series := range d.Metrics() {
		name := metricName.FindString(series)
		family := histogramPart.ReplaceAllString(name, "")
		scraped[name], scraped[family] = true, true
		if strings.HasPrefix(name, "c") && !strings.Contains(manual, "`"+family+"`") {
			t.Errorf("docs/metrics.md lacks %s", family)
		}
	}
	for _, file := range []string{"deploy/prometheus/alerts.yml", "deploy/grafana/cmrelay.json", "docs/metrics.md", "docs/runbook.md"} {
		for _, name := range metricName.FindAllString(repositoryFile(t, file), -1) {
			if !scraped[name] && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
				t.Errorf("%s names %s, which the scrape lacks", file, name)
			}
		}
	}
}
