package manual

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/cmrelay/cmrelay/client"
	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/records"
	"github.com/cmrelay/cmrelay/internal/yang/difference/differencetest"
)

// clientPage is a version of docs/client.md, with a demo in which to follow it.
type clientPage struct {
	t      *testing.T
	blocks []block
	terminal
	brokers []string
	program *harness.Process
}

func openClientPage(t *testing.T, text, language string) *clientPage {
	t.Helper()
	if language == "python" && exec.Command(harness.Tool(t, "python3"), "-c", "import confluent_kafka").Run() != nil {
		harness.Lacks(t, "Python has no confluent-kafka")
	}
	p := &clientPage{t: t, blocks: blocksOf(text), terminal: besideADemo(t)}
	p.brokers = strings.Split(regexp.MustCompile(`CMRELAY_BROKERS=(\S+)`).FindStringSubmatch(p.prelude)[1], ",")
	p.save(t, "cells."+language[:2], textsIn(text, language)[0])
	return p
}

func (p *clientPage) run(script, stdin string) string {
	p.t.Helper()
	return steps.RunTool(p.t, p.shell(harness.Context(p.t), script), stdin)
}

func (p *clientPage) start(command string) {
	p.t.Helper()
	p.program = p.terminal.start(p.t, command)
}

// follow runs the sh blocks in order. The program starts at its own block, and must print every text block.
func (p *clientPage) follow(language, command string) {
	p.t.Helper()
	outputs := 0
	for _, block := range p.blocks {
		switch block.language {
		case "sh":
			p.run(block.text, "")
		case language:
			p.start(command)
		case "text":
			outputs++
			for line := range strings.Lines(block.text) {
				p.awaitLastLine(strings.Fields(line)[0], line)
			}
		}
	}
	if outputs < 2 || strings.Contains(p.program.Log(), "east") {
		p.t.Errorf("after %d blocks of output, it has printed:\n%s", outputs, p.program.Log())
	}
}

// lastLine is the last whole line that the program has printed with a start.
func (p *clientPage) lastLine(start string) (last string) {
	for line := range strings.Lines(p.program.Log()) {
		if strings.HasPrefix(line, start) && strings.HasSuffix(line, "\n") {
			last = line
		}
	}
	return last
}

// await waits for a condition, and adds the end of the program's output to its error.
func (p *clientPage) await(condition func() error) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		err := condition()
		if log := p.program.Log(); err != nil {
			return fmt.Errorf("%w, after:\n%s", err, log[max(0, len(log)-2000):])
		}
		return nil
	})
}

func (p *clientPage) awaitLastLine(start, want string) {
	p.t.Helper()
	p.await(func() error {
		if got := p.lastLine(start); got != want {
			return fmt.Errorf("the last line is %.500q, want %.500q", got, want)
		}
		return nil
	})
}

// awaitInTail waits until the client's topic has records of which "cmrelay tail" says this.
func (p *clientPage) awaitInTail(pattern string) {
	p.t.Helper()
	harness.EventuallyTrue(p.t, "the topic has "+pattern, func() bool {
		return regexp.MustCompile(pattern).MatchString(p.run("cmrelay tail C --exit", ""))
	})
}

const (
	runTheGoClient     = "go run ./cells"
	runThePythonClient = "python3 cells.py /site/cell"
)

func TestWritingAClientWorksAsWritten(t *testing.T) {
	t.Parallel()
	for language, command := range map[string]string{"go": runTheGoClient, "python": runThePythonClient} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			p := openClientPage(t, steps.RepositoryFile(t, "docs/client.md"), language)
			if language == "go" {
				p.run("mkdir cells; mv cells.go cells/main.go", "")
				goAsAUser(t, p.dir, "list", "-export", "./cells") // This compiles, so that no wait has to.
			}
			p.follow(language, command)
		})
	}
}

func TestTheReleasedClientsFollowTheExactStream(t *testing.T) {
	t.Parallel()
	source, err := harness.SourceAt(harness.LastRelease)
	if errors.Is(err, harness.ErrNoHistory) {
		t.Skip(err)
	}
	harness.Check(t, err)
	page, err := fs.ReadFile(source, "docs/client.md")
	harness.Check(t, err)
	for name, c := range map[string]struct {
		language, command string
		build             func(*clientPage)
	}{
		"Python": {"python", "python3 cells.py", func(*clientPage) {}},
		"Go with the released package": {"go", "./cells", func(p *clientPage) {
			harness.Check(p.t, os.CopyFS(p.dir, source))
			p.run("GOWORK=off go build -buildvcs=false -o cells cells.go", "")
		}},
		"Go with today's package": {"go", "./cells", func(p *clientPage) { goAsAUser(p.t, p.dir, "build", "-buildvcs=false", "-o", "cells", ".") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := openClientPage(t, string(page), c.language)
			c.build(p)
			p.follow(c.language, c.command)

			// load gives a device cells that are too large for one record, and returns the line that the programs print for them.
			load := func(first, last, pci int) string {
				var cells []string
				line := "west-3:"
				for id := first; id <= last; id++ {
					cells = append(cells, fmt.Sprintf(`{"id":"%d","pci":%d,"note":%q}`, id, pci+id, strings.Repeat("x", 30_000)))
					line += fmt.Sprintf(" /site/cell=%d/pci=%d", id, pci+id)
				}
				p.run("cmrelay cache load west-3", `{"site":{"cell":[`+strings.Join(cells, ",")+`]}}`)
				return line + "\n"
			}
			p.run("cmrelay cache enable west-3", "")
			loaded := load(100, 199, 0)
			p.run("cmrelay device import -f -", "cm-handle,alternate-id\nwest-3,/SubNetwork=West/ManagedElement=4\n")
			p.awaitLastLine("west-3:", loaded)
			p.awaitInTail(`west-3 +snapshot 3/`)
			p.awaitLastLine("west-3:", load(102, 201, 500))
			for _, operation := range []string{"create", "replace", "delete"} {
				p.awaitInTail(`west-3 +` + operation + ` .*\(repair: load\)`)
			}
		})
	}
}

// ranModel gives the folder of ONAP's RAN model, and its data with a list and a leaf-list that each need several records.
func ranModel(t *testing.T) (folder, data string) {
	t.Helper()
	root, err := harness.Root()
	harness.Check(t, err)
	folder = filepath.Join(root, "..", "shared", "yang", "onap-ran")
	text, err := os.ReadFile(filepath.Join(folder, "data.json"))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the real modules are not in ../shared/yang")
	}
	harness.Check(t, err)
	var cells, slices strings.Builder
	for i := range 200 {
		fmt.Fprintf(&cells, `{"idNRCellDU":"c%d","attributes":{"userLabel":"%06000d"}},`, i, i)
		fmt.Fprintf(&slices, `"%06000d",`, i)
	}
	data = string(text)
	for list, more := range map[string]string{"NRCellDU": cells.String(), "ranNFNSSIIdList": slices.String()} {
		at := regexp.MustCompile(`"` + list + `"\s*:\s*\[`).FindStringIndex(data)[1]
		data = data[:at] + more + data[at:]
	}
	return folder, data
}

func TestTheManualsPythonProgramAndTheGoMirrorCopyONAPsRANModel(t *testing.T) {
	t.Parallel()
	folder, data := ranModel(t)
	p := openClientPage(t, steps.RepositoryFile(t, "docs/client.md"), "python")
	place := func(region string) {
		p.run("cmrelay device import -f -", "cm-handle,alternate-id,module-set-tag\nran,/SubNetwork="+region+"/ManagedElement=1,ran\n")
	}
	p.run(fmt.Sprintf("cmrelay schema add --tag ran %[1]q %[1]q/../ietf", folder), "")
	place("West")
	p.run("cmrelay cache enable ran; cmrelay cache load ran", data)
	p.start("python3 cells.py")
	relay, err := client.New(client.Config{Brokers: p.brokers})
	harness.Check(t, err)
	t.Cleanup(relay.Close)
	m := steps.RunMirror(t, relay, client.Subscription{ID: "B:ran", Predicates: []client.Predicate{{Targets: []string{"ran"}}}})
	cached := func(at string) string {
		return p.run(fmt.Sprintf("cmrelay cache get ran %q --include-descendants -o json", at), "")
	}
	// bothHold waits until the cache has a text that only the last step has written, and both copies are the cache's tree.
	bothHold := func(latest string) {
		t.Helper()
		var want string
		harness.EventuallyTrue(t, "the cache has "+latest, func() bool { want = cached("/"); return strings.Contains(want, latest) })
		p.await(func() error {
			mirrored, _ := m.Get("ran", "/")
			for name, got := range map[string][]byte{"Python": []byte(strings.TrimPrefix(p.lastLine("ran "), "ran ")), "Go": mirrored} {
				if err := differencetest.Compare(got, []byte(want), nil); err != nil {
					return fmt.Errorf("the copy in %s: %w", name, err)
				}
			}
			return nil
		})
	}
	producer, err := kgo.NewClient(kgo.SeedBrokers(p.brokers...), kgo.DefaultProduceTopic("dmi-cm-events"))
	harness.Check(t, err)
	defer producer.Close()
	publish := func(edits ...string) {
		harness.Check(t, producer.ProduceSync(harness.Context(t), harness.Event("ran", 1, edits...)).FirstErr())
	}
	bothHold("gnduserver1")
	p.awaitInTail(`ran +snapshot 3/`)
	if snapshots := p.run("cmrelay tail C --exit -o json", ""); !strings.Contains(snapshots, `"merge"`) {
		t.Error("no part of the snapshot appends to the leaf-list")
	}

	const ric, du = "/cps-ran-schema/NearRTRIC=11", "/cps-ran-schema/NearRTRIC=11/GNBDUFunction=1"
	const cell = du + "/NRCellDU=15296/attributes"
	sameAsTheCache := func(paths ...string) {
		t.Helper()
		for _, at := range paths {
			got, err := m.Get("ran", at)
			if err := errors.Join(err, differencetest.Compare(got, []byte(cached(at)), nil)); err != nil {
				t.Errorf("%s: %v", at, err)
			}
		}
	}
	sameAsTheCache(cell, cell+"/nRPCI", du+"/NRCellDU[@idNRCellDU='15296']", ric+"/GNBCUCPFunction", ric+"/attributes/ranNFNSSIIdList")
	publish(
		harness.Edit("replace", cell+"/nRPCI", `{"nRPCI":42}`), harness.Edit("delete", cell+"/nRTAC", ""),
		harness.Edit("create", du+"/NRCellDU=a%2Fb", `{"NRCellDU":[{"idNRCellDU":"a/b","attributes":{"nRPCI":7}}]}`),
		harness.Edit("merge", cell, `{"attributes":{"pLMNInfoList":[{"mnc":"01","mcc":"272"},{"mcc":"272","mnc":"02"}]}}`),
		harness.Edit("delete", du+"/NRCellDU=c7", ""), harness.Edit("replace", ric+"/attributes/ranNFNSSIIdList", `{"ranNFNSSIIdList":["first"]}`))
	bothHold(`"first"`)
	publish(harness.Edit("delete", cell+"/pLMNInfoList=272,01", ""), harness.Edit("merge", cell+"/userLabel", `"second"`))
	bothHold(`"second"`)
	sameAsTheCache(cell+"/pLMNInfoList=272,02", du+"/NRCellDU=a%2Fb/attributes/nRPCI")
	// These are the last entries of their lists.
	publish(harness.Edit("delete", cell+"/pLMNInfoList=272,02", ""), harness.Edit("delete", ric+"/GNBCUUPFunction=1111", ""), harness.Edit("merge", cell+"/userLabel", `"third"`))
	bothHold(`"third"`)
	p.run("cmrelay cache load ran", strings.NewReplacer("gnduserver1", "fourth", `"c9"`, `"d9"`).Replace(data))
	bothHold(`"fourth"`)

	// A stale gap leaves the copy, to which the repair is applied.
	dropped := strings.Count(p.program.Log(), "ran null\n")
	publish(`{"operation":"merge"}`)
	p.awaitInTail(`ran +notice +gap \(unreadable\), stale`)
	p.run("cmrelay cache load ran", strings.ReplaceAll(data, "gnduserver1", "repaired"))
	bothHold(`"repaired"`)
	if strings.Count(p.program.Log(), "ran null\n") > dropped {
		t.Error("a stale gap has made it drop its copy")
	}

	gap := stream.Notice{Notice: stream.Gap, Subscription: "C:cells", Handle: "ran", Reason: stream.Rejected}.Record()
	gap.Topic = "cm-events-C"
	harness.Check(t, producer.ProduceSync(harness.Context(t), gap).FirstErr())
	harness.EventuallyTrue(t, "the gap has made it drop its copy", func() bool { return strings.Count(p.program.Log(), "ran null\n") > dropped })
	bothHold(`"repaired"`)

	// While the client is plain, its topic has the device's own edits.
	p.run("cmrelay subscription modify C:cells --target /SubNetwork=West --notices", "")
	p.awaitLastLine("ran ", "ran null\n")
	publish(harness.Edit("merge", cell+"/userLabel", `"fifth"`))
	p.awaitInTail(`ran +merge +` + cell)
	p.run("cmrelay subscription modify C:cells --target /SubNetwork=West --sync-on-start", "")
	bothHold(`"fifth"`)
	place("East")
	p.awaitLastLine("ran ", "ran null\n")

	resyncs := 0
	harness.Check(t, records.Each(harness.Context(t), kafka.Connection{Brokers: p.brokers}, "subscription", records.Range{}, func(request *kgo.Record) bool {
		if string(request.Key) == "C:cells" && harness.Header(request, "ce_type") == "subscriptionResyncRequest" {
			resyncs++
		}
		return true
	}))
	if resyncs != 2 {
		t.Errorf("the program asked for %d resyncs, want one at its start and one for the gap that was not stale", resyncs)
	}
}
