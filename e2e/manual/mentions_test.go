package manual

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

// untested has the commands that no test runs, and why. Wherever the manual gives one, it must say so.
var untested = map[string]string{
	"helm install cmrelay deploy/helm/cmrelay -f values.yaml": "needs Kubernetes",
	"kubectl exec deploy/cmrelay -- cmrelay doctor":           "needs Kubernetes",
	"make vulncheck": "needs the internet",
}

// runElsewhere has the commands that are no step of .ci/run, and that an operator's terminal can't run.
var runElsewhere = map[string]string{
	startTheDemo:        "TestEachPagesBlocksWorkOnADemo",
	runTheGoClient:      "TestWritingAClientWorksAsWritten",
	runThePythonClient:  "TestWritingAClientWorksAsWritten",
	startKafka:          "TestTheBenchmarkRunsOnTheBrokerOfMakeKafka",
	"make bench":        "TestTheBenchmarkRunsOnTheBrokerOfMakeKafka",
	packTheArchives:     "TestInstalledTheDemoGivesALiveCopy",
	unpackTheArchive:    "TestInstalledTheDemoGivesALiveCopy",
	startInTheArchive:   "TestInstalledTheDemoGivesALiveCopy",
	"make test-install": "is that test",
	"make chaos":        "make chaos-race, in .ci/run",
	".ci/run":           "is CI",
}

// onlyNames stand in sentences for a command that the manual gives whole in another place.
var onlyNames = []string{"cmrelay query", "cmrelay explain", "cmrelay loadtest", "cmrelay cache verify"}

// operatorsCommands accounts for each command outside the sh blocks, and returns those of cmrelay that nothing else runs.
func operatorsCommands(t *testing.T) (commands []string) {
	ci := steps.RepositoryFile(t, ".ci/run")
	var inBlocks, mentioned []string
	for _, page := range pages(t) {
		inBlocks = append(inBlocks, commandLines(strings.Join(textsIn(steps.RepositoryFile(t, page), "sh"), ""))...)
	}
	for _, page := range pages(t) {
		for _, m := range mentionsIn(steps.RepositoryFile(t, page)) {
			mentioned = append(mentioned, m.command)
			switch {
			case untested[m.command] != "":
				if !strings.Contains(m.paragraph, "untested") {
					t.Errorf("%s must call %q untested", page, m.command)
				}
			case runElsewhere[m.command] != "", slices.Contains(inBlocks, m.command), slices.Contains(onlyNames, m.command):
			case regexp.MustCompile(`(?m)^step ` + regexp.QuoteMeta(m.command) + `( ARGS=.*)?$`).MatchString(ci):
			case !strings.HasPrefix(m.command, "cmrelay "):
				t.Errorf("%s: no test runs %q", page, m.command)
			case !slices.Contains(commands, m.command):
				commands = append(commands, m.command)
			}
		}
	}
	for _, listed := range slices.Concat(slices.Collect(maps.Keys(untested)), slices.Collect(maps.Keys(runElsewhere))) {
		if !slices.Contains(mentioned, listed) {
			t.Errorf("the manual no longer has %q", listed)
		}
	}
	for _, name := range onlyNames {
		if !slices.ContainsFunc(slices.Concat(inBlocks, commands), func(whole string) bool { return strings.HasPrefix(whole, name+" ") }) {
			t.Errorf("the manual never gives %q whole", name)
		}
	}
	return commands
}

// The deployment has the client, the device and the files that the manual's sentences take for granted.
func TestEveryCommandOutsideTheBlocksIsRun(t *testing.T) {
	commands := operatorsCommands(t)
	if t.Failed() {
		return
	}
	d := suite.Deploy(t, "A")
	ncmp, device := steps.WithNCMP(t, d), ncmptest.Ready("CH-1", "t1", true)
	ncmp.Describe(device, ncmp.CapturedModule())
	ncmp.On(ncmptest.Data("CH-1"), ncmptest.OK(`{"site":{}}`))
	ncmp.List(device)
	d.Start()
	steps.MustRun(t, d, "subscription", "create", "A-1", "--target", "CH-1")
	steps.AwaitCommand(t, d, 0, "status", "1 synced")

	term := newTerminal(t, d.Binary)
	term.env = append(term.env, d.Settings()...)
	term.save(t, "event.json", harness.Body(harness.Change("/site")))
	term.save(t, "application.yml", "spring.kafka.consumer.group-id: "+d.Group)
	for _, command := range commands {
		if strings.HasPrefix(command, "cmrelay run") {
			term.serve(t, command)
		} else {
			harness.Eventually(t, func() error { return term.run(harness.Context(t), command, "") }) // A second replica's stop rebalances.
		}
	}
}
