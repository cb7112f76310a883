package forwarding

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestExample(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		steps.SubscribeExample(d)
		d.Publish(steps.ExampleEvents()...)
		steps.VerifyExample(t, d)
	})
}

func TestExampleWrittenRoundRobin(t *testing.T) {
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		steps.SubscribeExample(d)
		producer := d.Client(kgo.DefaultProduceTopic(d.Source), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
		harness.Check(t, producer.ProduceSync(harness.Context(t), steps.ExampleEvents()...).FirstErr())
		steps.VerifyExample(t, d)
	})
}

func TestExampleWrittenByJava(t *testing.T) {
	if !harness.Real() {
		t.Skip("needs Java: run make test-kafka")
	}
	suite.InBothModes(t, nil, func(t *testing.T, d *harness.Deployment, _ bool) {
		// With as many partitions as the source, a copy must land on the one that Java chose.
		d.CreateTopics(3, d.Topic("A"), d.Topic("B"))
		d.Start()
		steps.SubscribeExample(d)
		var lines strings.Builder
		for _, event := range steps.ExampleEvents() {
			var headers []string
			for _, header := range event.Headers {
				headers = append(headers, header.Key+":"+string(header.Value))
			}
			fmt.Fprintf(&lines, "%s\t%s\t%s\n", strings.Join(headers, ","), event.Key, event.Value)
		}
		producer, err := harness.Java(harness.Context(t), slices.Concat(harness.QuickJVM(),
			harness.ConsoleProducer("parse.key=true", "parse.headers=true"),
			[]string{"--bootstrap-server", d.Brokers[0], "--topic", d.Source})...)
		harness.Check(t, err)
		steps.RunTool(t, producer, lines.String())
		steps.VerifyExample(t, d)

		chosen := map[string]int32{}
		for _, record := range d.Read(d.Source) {
			chosen[string(record.Key)] = record.Partition
		}
		for _, record := range d.Read(d.Topic("B")) {
			if want := chosen[string(record.Key)]; record.Partition != want {
				t.Errorf("%s is on partition %d, and Java puts it on %d", record.Key, record.Partition, want)
			}
		}
	})
}

func TestExampleWithKcatAlone(t *testing.T) {
	harness.Tool(t, "kcat")
	suite.InBothModes(t, []string{"A", "B"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		kcat := func(stdin string, args ...string) string {
			return steps.RunTool(t, exec.CommandContext(harness.Context(t), "kcat", append([]string{"-q", "-b", d.Brokers[0]}, args...)...), stdin)
		}
		produce := func(topic string, record *kgo.Record) {
			args := []string{"-P", "-t", topic}
			if record.Key != nil {
				args = append(args, "-k", string(record.Key))
			}
			for _, header := range record.Headers {
				args = append(args, "-H", header.Key+"="+string(header.Value))
			}
			kcat(string(record.Value), args...)
		}
		d.Start()
		produce(d.Requests, d.Create("A-10", []string{"CH-1"}, "/p/c1", "/p/c2"))
		produce(d.Requests, d.Create("B-52", []string{"CH-1", "CH-4"}, "/p/c2", "/p/c3"))
		replies := kcat("", "-C", "-t", d.Responses, "-c", "2")
		if !strings.Contains(replies, `"acceptedTargets":["CH-1"]`) || !strings.Contains(replies, `"acceptedTargets":["CH-1","CH-4"]`) {
			t.Fatalf("the replies are %s", replies)
		}
		for _, event := range steps.ExampleEvents() {
			produce(d.Source, event)
		}
		steps.VerifyExample(t, d)
		keys := strings.Fields(kcat("", "-C", "-t", d.Topic("B"), "-e", "-f", `%k\n`))
		if slices.Sort(keys); !slices.Equal(keys, []string{"CH-1", "CH-1", "CH-4", "CH-4"}) {
			t.Errorf("kcat reads the keys %v from B's topic", keys)
		}
	})
}

func TestDemoRunsFromAnyFolder(t *testing.T) {
	t.Parallel()
	demo, err := harness.Command(harness.Context(t), "demo", "--once")
	harness.Check(t, err)
	demo.Dir = t.TempDir()
	var got []string
	table := steps.RunTool(t, demo, "")
	for line := range strings.Lines(table) {
		cells := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" |│\t\n", r) })
		if len(cells) >= 5 && strings.HasPrefix(cells[1], "CH-") && strings.HasPrefix(cells[2], "/p/") {
			got = append(got, strings.Join(cells[:5], " "))
		}
	}
	want := []string{
		"1 CH-1 /p/c1 yes no", "2 CH-1 /p/c2 yes yes", "3 CH-1 /p/c3 no yes",
		"4 CH-4 /p/c2 no yes", "5 CH-4 /p/c3 no yes", "6 CH-1 /p/c4 no no",
	}
	if !slices.Equal(got, want) {
		t.Errorf("want the rows %q in:\n%s", want, table)
	}
}
