package manual

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// resource has what the tests look at in any kind of Kubernetes resource.
type resource struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		TopicName     string `yaml:"topicName"`
		Authorization struct {
			ACLs []struct {
				Resource   map[string]string
				Operations []string
			}
		}
	}
}

func helmTemplate(t *testing.T, values string, flags ...string) (string, error) {
	cmd := exec.CommandContext(harness.Context(t), harness.Tool(t, "helm"), append([]string{"template", "cmrelay", "deploy/helm/cmrelay", "-f", "-"}, flags...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(stderr.String())
	}
	return string(out), nil
}

func documents[T any](t *testing.T, text string) (all []T) {
	t.Helper()
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document T
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		harness.Check(t, err)
		all = append(all, document)
	}
}

func TestTheManifestIsTheChartsDefault(t *testing.T) {
	t.Parallel()
	rendered, err := helmTemplate(t, "")
	harness.Check(t, err)
	if !reflect.DeepEqual(documents[any](t, rendered), documents[any](t, steps.RepositoryFile(t, "deploy/kubernetes/cmrelay.yaml"))) {
		t.Error("deploy/kubernetes/cmrelay.yaml is out of date: run make manifest")
	}
}

func TestTheChartGrantsTheDocumentedRights(t *testing.T) {
	type right struct{ who, resource, pattern, name, operation string }
	t.Parallel()
	for _, c := range []struct {
		values, client, topics string
		without                []string
	}{
		{
			"settings: {exactly-once: false}\nstrimzi: {cluster: k, clients: [A]}",
			"client", "",
			[]string{steps.ForSplitting, steps.ForPlugins, steps.ForSharing, steps.ForTenants},
		},
		{
			"settings: {split-partitions: 4, tell-plugins: data-job, client-request-topic: 'cm-requests-{client}', common-topic: ''}\n" +
				"strimzi: {cluster: k, clients: [A], sharedGroupTopics: ['N'], topics: {cm-events-A: {partitions: 2, replicas: 3}}}",
			"tenant", "cm-events-A", []string{"The common topic"},
		},
	} {
		want := []right{{c.client, "group", "literal", "cm-events-A", "Read"}}
		for _, r := range steps.RightsIn(t, "docs/security.md") {
			if (r.Who == "cmrelay" || r.Who == c.client) && !r.IsFor(c.without...) {
				want = append(want, right{r.Who, strings.ToLower(r.Resource), strings.TrimSuffix(r.Pattern, "ed"), r.Name, r.Operation})
			}
		}
		rendered, err := helmTemplate(t, c.values)
		harness.Check(t, err)
		var got []right
		var topics []string
		for _, r := range documents[resource](t, rendered) {
			if !regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`).MatchString(r.Metadata.Name) {
				t.Errorf("Kubernetes would refuse the name %q", r.Metadata.Name)
			}
			if r.Kind == "KafkaTopic" {
				topics = append(topics, r.Spec.TopicName)
			}
			who := cmp.Or(map[string]string{"cmrelay": "cmrelay"}[r.Metadata.Name], c.client)
			for _, acl := range r.Spec.Authorization.ACLs {
				for _, operation := range acl.Operations {
					got = append(got, right{who, strings.ToLower(acl.Resource["type"]), acl.Resource["patternType"], acl.Resource["name"], operation})
				}
			}
		}
		for _, r := range slices.Concat(got, want) {
			if slices.Contains(got, r) != slices.Contains(want, r) {
				t.Errorf("%v: in the chart %t, in the manual %t", r, slices.Contains(got, r), slices.Contains(want, r))
			}
		}
		if strings.Join(topics, " ") != c.topics {
			t.Errorf("got the topics %v, want %s", topics, c.topics)
		}
	}
}

func TestTheBinaryTakesTheSettingsOfTheManualsValues(t *testing.T) {
	t.Parallel()
	rendered, err := helmTemplate(t, textsIn(steps.RepositoryFile(t, "docs/deployment.md"), "yaml")[0])
	harness.Check(t, err)
	security, err := harness.NewSecurity(t.TempDir())
	harness.Check(t, err)
	dir, files := t.TempDir(), map[string]string{}
	certificate, err := os.ReadFile(security.CertFile)
	harness.Check(t, err)
	for _, mounted := range regexp.MustCompile(`mountPath: "/etc/cmrelay/secrets/(.+)"`).FindAllStringSubmatch(rendered, -1) {
		harness.Check(t, os.MkdirAll(filepath.Join(dir, mounted[1]), 0o700))
		files[mounted[1]+"/ca-before.crt"], files[mounted[1]+"/password"] = string(certificate), steps.Password
	}
	var made []string
	for _, r := range documents[resource](t, rendered) {
		if made = append(made, r.Kind+"/"+r.Metadata.Name); r.Kind == "ConfigMap" {
			files["cmrelay.yml"] = strings.ReplaceAll(r.Data["cmrelay.yml"], "/etc/cmrelay/secrets", dir)
		}
	}
	for _, want := range []string{"Deployment/cmrelay", "Deployment/cmrelay-forward", "ServiceMonitor/cmrelay", "KafkaUser/cmrelay-client-planner"} {
		if !slices.Contains(made, want) {
			t.Errorf("%v lacks %s", made, want)
		}
	}
	for name, text := range files {
		harness.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	cmd, err := harness.Command(harness.Context(t), "config", "show", "--config", filepath.Join(dir, "cmrelay.yml"))
	harness.Check(t, err)
	if shown, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(shown), "SCRAM-SHA-512") {
		t.Errorf("%v: %s", err, shown)
	}
}

func TestTheChartUsesTheStrimziAPIThatIsServed(t *testing.T) {
	t.Parallel()
	const v1, v1beta2 = "kafka.strimzi.io/v1", "kafka.strimzi.io/v1beta2"
	for served, want := range map[string]string{v1beta2: v1beta2, v1beta2 + "," + v1: v1, v1: v1, "v1": v1} {
		rendered, err := helmTemplate(t, "strimzi: {cluster: k, clients: [A], topics: {a: {partitions: 1, replicas: 3}}}", "--api-versions", served)
		if got := regexp.MustCompile(`kafka.strimzi.io/\w+`).FindAllString(rendered, -1); !slices.Equal(got, []string{want, want, want}) {
			t.Errorf("a cluster with %s gets %v, %v", served, got, err)
		}
	}
}

func TestTheChartsOtherValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"secrets: {http-tls-cert-file: {name: a, key: b}}\nserviceMonitor: {enabled: true}": `(?s)scheme: HTTPS.*scheme: HTTPS.*ServiceMonitor.*scheme: https`,
		"strimzi: {cluster: k, authentication: tls}":                                        `(?s)k-cluster-ca-cert.*user\.crt.*user\.key.*type: tls`,
		"extraDeployments: {c: {roles: [cache], replicas: 0}}":                              `(?s)name: cmrelay-c\nspec:\n  replicas: 0.*ROLES, value: "cache"`,
		"secrets: {ncmp-token-file: {name: a, key: b}}":                                     "ncmp-token-file: /etc/cmrelay/secrets/a/b",
		"settings: {sasl-password: x}":                                                      "name a Secret in secrets.sasl-password-file",
		"settings: {client-topic: '{client}-events'}\nstrimzi: {cluster: k}":                "put a prefix before",
		"strimzi: {cluster: k, topics: {ncmp-group-audit: {partitions: 1, replicas: 3}}}":   "would undo their settings",
		"strimzi: {cluster: k, sharedTopics: true}":                                         "sharedTopics",
		"secrets: {sasl-password-file: {name: a}}":                                          "key",
		"replicaz: 3": "replicaz.* not allowed",
	} {
		rendered, err := helmTemplate(t, values)
		if err != nil {
			rendered = err.Error()
		}
		if !regexp.MustCompile(want).MatchString(rendered) {
			t.Errorf("%s gives no %s, but:\n%s", values, want, rendered)
		}
	}
}
