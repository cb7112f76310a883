package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// sources puts the files in one folder, and names application.yml. Each file's text follows its name.
func sources(t *testing.T, environ []string, files ...string) Sources {
	t.Helper()
	folder := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(folder, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Sources{Environ: environ, File: filepath.Join(folder, files[0])}
}

func TestSpringsPrecedence(t *testing.T) {
	const (
		base, a, b = "application.yml", "application-a.yml", "application-b.yaml"
		servers    = "spring.kafka.bootstrap-servers: "
		wrong      = servers + "wrong:1\n"
		right      = servers + "right:1\n"
		json       = "SPRING_APPLICATION_JSON="
	)
	env := func(variables ...string) []string { return variables }
	for name, from := range map[string]Sources{
		"the consumer's own":     sources(t, env("SPRING_KAFKA_BOOTSTRAP_SERVERS=wrong:1", "KAFKA_BOOTSTRAP_SERVER=wrong:2"), base, "spring.kafka.consumer.bootstrap-servers: right:1"),
		"Kafka's name":           sources(t, nil, base, wrong+"spring.kafka.properties.bootstrap.servers: right:1"),
		"the producer's alone":   sources(t, nil, base, "spring.kafka.producer.bootstrap-servers: right:1"),
		"the producer's overlap": sources(t, nil, base, right+"spring.kafka.producer.bootstrap-servers: [b:1, right:1]"),
		"an item":                sources(t, env("SPRING_KAFKA_BOOTSTRAPSERVERS_0=right:1"), base, wrong+"spring.kafka.bootstrap-servers[1]: wrong:2"),
		"JSON":                   sources(t, env("SPRING_KAFKA_BOOTSTRAP_SERVERS=wrong:1", json+`{"spring":{"kafka.bootstrapServers":["right:1"]}}`), base, "brokers: wrong:2"),
		"JSON's null":            sources(t, env(json+`{"spring.kafka.bootstrap-servers":null}`), base, right),
		"empty JSON":             sources(t, env(json+`{}`), base, right),
		"our key in JSON":        sources(t, env("KAFKA_BOOTSTRAP_SERVER=wrong:1", json+`{"cmrelay.brokers":"right:1"}`), base, wrong),
		"a placeholder in JSON":  sources(t, env("PORT=2", json+`{"PORT":1}`), base, servers+"right:${PORT}"),
		"a profile":              sources(t, env("SPRING_PROFILES_ACTIVE=a", "KAFKA_BOOTSTRAP_SERVER=wrong:2"), base, wrong, a, right, b, wrong),
		"the later profile":      sources(t, env(json+`{"spring.profiles.active":"a, b"}`), base, wrong, a, wrong, b, right),
		"a variable":             sources(t, env("SPRING_PROFILES_ACTIVE=a", "SPRING_KAFKA_BOOTSTRAP_SERVERS=right:1"), base, wrong, a, wrong),
		"an included profile":    sources(t, nil, base, wrong+"spring.profiles: {active: x, include: [a]}", a, right),
		"a group":                sources(t, nil, base, "spring.profiles: {active: a, group.a: [b, a]}", a, wrong, b, right),
		"the default profile":    sources(t, nil, base, wrong, "application-default.yml", right),
		"our key in a profile":   sources(t, env("SPRING_PROFILES_ACTIVE=a"), "relay.yml", "cmrelay.brokers: wrong:1", "relay-a.yml", "brokers: right:1"),
		"a profile named later":  sources(t, nil, base, right+"spring.config.activate.on-profile: a\n---\nspring.profiles.active: a"),
		"the Helm chart's file":  sources(t, nil, base, right+"permit-uri: /actuator/**"),
	} {
		if s, err := Load(from); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := strings.Join(s.Connection.Brokers, ","); got != "right:1" {
			t.Errorf("%s: got %s", name, got)
		}
	}
	from := sources(t, env("NCMP_CONSUMER_GROUP_ID=wrong"), base, "spring.kafka.consumer.properties.group.id: right")
	if got := load(t, from).Names.Group; got != "right" {
		t.Errorf("the group is %s", got)
	}
}

func TestWhatCannotBeHonouredIsNamed(t *testing.T) {
	const base = "application.yml"
	active := []string{"SPRING_PROFILES_ACTIVE=a"}
	for want, from := range map[string]Sources{
		"application-a.properties is not read":     sources(t, active, base, "", "application-a.properties", ""),
		"belongs to application.yml":               sources(t, active, "relay.yml", "", "application-a.yml", ""),
		`application-a.yml:1: "brokerz" is not`:    sources(t, active, base, "", "application-a.yml", "brokerz: a"),
		"spring.config.import has no effect":       sources(t, nil, base, "spring.config.import: more.yml"),
		"$SPRING_CONFIG_LOCATION has no effect":    {Environ: []string{"SPRING_CONFIG_LOCATION=/config/"}},
		"no profile's file is read":                sources(t, nil, base, "spring.profiles.active: ${NOPE}"),
		"producer.security.protocol has no effect": sources(t, nil, base, "spring.kafka: {security.protocol: PLAINTEXT, producer.security.protocol: SSL}"),
	} {
		if got := load(t, from).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("got the warnings %q, want one with %q", got, want)
		}
	}
	if got := load(t, Sources{File: ncmpFile, Environ: []string{"SPRING_PROFILES_ACTIVE=secure"}}).Warnings; len(got) > 0 {
		t.Errorf("NCMP's file has the warnings %q", got)
	}
	twoClusters := sources(t, nil, base, "spring.kafka: {bootstrap-servers: 'a:1', producer.bootstrap-servers: 'b:1'}")
	for want, from := range map[string]Sources{
		"no broker in common":      twoClusters,
		"expected one JSON object": {Environ: []string{`SPRING_APPLICATION_JSON={"password":s3cret}`}},
		"application-a.yml: yaml":  sources(t, active, base, "", "application-a.yml", "a: ["),
	} {
		if _, err := Load(from); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
	twoClusters.Flags = map[string]string{"brokers": "a:1"}
	load(t, twoClusters)
}
