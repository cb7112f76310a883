package manual

import (
	"os/exec"
	"regexp"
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
