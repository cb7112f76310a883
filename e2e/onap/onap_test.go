package onap

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// onapFile reads one of ONAP's own files, which are not part of this repository.
func onapFile(t *testing.T, name string) []byte {
	t.Helper()
	root, err := harness.Root()
	harness.Check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "..", "shared", "onap", name))
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("ONAP's files are not in ../shared/onap")
	}
	harness.Check(t, err)
	return text
}

func onapValidator(t *testing.T, schemaText []byte) func(value []byte) {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schemaText))
	harness.Check(t, err)
	compiler := jsonschema.NewCompiler()
	harness.Check(t, compiler.AddResource("onap.json", document))
	schema, err := compiler.Compile("onap.json")
	harness.Check(t, err)
	return func(value []byte) {
		t.Helper()
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(value))
		harness.Check(t, err)
		if err := schema.Validate(instance); err != nil {
			t.Errorf("%s: %v", value, err)
		}
	}
}

func TestONAPSamples(t *testing.T) {
	create, avc, push := onapFile(t, "samples/subscription-create.json"), onapFile(t, "samples/avc-event.json"), onapFile(t, "samples/yang-push.json")
	// ONAP's schema types the three lists as "object", only to steer its Java generator. NCMP itself sends arrays.
	javaList := regexp.MustCompile(`"type": "object",\s*"existingJavaType": "java.util.Collection<String>"`)
	replySchema := javaList.ReplaceAll(onapFile(t, "schemas/ncmp-out-event-schema-1.0.0.json"), []byte(`"type": "array", "items": {"type": "string"}`))

	suite.InBothModes(t, []string{"test", "ran", "cell", "ports"}, func(t *testing.T, d *harness.Deployment, _ bool) {
		d.Start()
		reply := d.Ask("test-id", d.Request(harness.CreateType, string(create)))
		if !slices.Equal(reply.Accepted, []string{"ch1", "ch2", "ch3", "ch4"}) {
			t.Fatalf("the reply is %s", reply.Record.Value)
		}
		d.Subscribe("ran-1", []string{"ch1"}, "/ran-network")
		d.Subscribe("cell-1", []string{"ch1"}, "//NRCellCU[@id='15549']")
		d.Subscribe("ports-1", []string{"ch1"}, "/ietf-interfaces:interfaces")
		first, second := harness.Event("ch1", 1), harness.Event("ch1", 2)
		first.Value, second.Value = avc, push
		d.Publish(first, second,
			harness.Event("ch2", 3, harness.Change("/x2/y2")),
			harness.Event("ch2", 4, harness.Change("/x3/y3")),
			harness.Event("ch4", 5, harness.Change("/x3/y3")))
		d.Drain()

		steps.WantIDs(t, "test", d.Read(d.Topic("test")), 3, 5)
		steps.WantValue(t, "ran", steps.Only(t, d.Read(d.Topic("ran"))), string(avc))
		steps.WantValue(t, "ports", steps.Only(t, d.Read(d.Topic("ports"))), string(push))
		cut := steps.Only(t, d.Read(d.Topic("cell"))).Value
		if !bytes.Contains(cut, []byte("ded43434-1")) || bytes.Contains(cut, []byte("15548")) {
			t.Errorf("want only the first edit in %s", cut)
		}

		d.Ask("absent-1", d.Create("absent-1", []string{"ch1"}))
		d.Ask("test-unknown", d.Delete("test-unknown"))
		d.Unsubscribe("test-id")
		validate := onapValidator(t, replySchema)
		for _, record := range d.Await(d.Responses, 7) {
			validate(record.Value)
		}
	})
}
