package steps

import (
	"bytes"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// CheckMessage holds a record against the schemas that the AsyncAPI document gives for a message.
func CheckMessage(t *testing.T, message string, record *kgo.Record) error {
	t.Helper()
	var document struct {
		Components struct {
			Messages map[string]struct{ Headers, Payload map[string]string }
		}
	}
	harness.Check(t, yaml.Unmarshal([]byte(RepositoryFile(t, "docs/api/asyncapi.yaml")), &document))
	schemas, known := document.Components.Messages[message]
	if !known {
		t.Fatalf("the document has no message %s", message)
	}
	headers := map[string]any{}
	for _, header := range record.Headers {
		headers[header.Key] = string(header.Value)
	}
	payload, _ := jsonschema.UnmarshalJSON(bytes.NewReader(record.Value)) // no schema takes nil
	for file, instance := range map[string]any{schemas.Headers["$ref"]: headers, schemas.Payload["$ref"]: payload} {
		if file == "" {
			continue
		}
		schema, err := jsonschema.NewCompiler().Compile("docs/api/" + file)
		harness.Check(t, err)
		if err := schema.Validate(instance); err != nil {
			return err
		}
	}
	return nil
}
