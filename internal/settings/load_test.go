package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka/topics"
	"github.com/cmrelay/cmrelay/internal/onap/spring"
)

const ncmpFile = "testdata/application.yml"

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.yml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, from Sources) *Settings {
	t.Helper()
	s, err := Load(from)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDefaults(t *testing.T) {
	s := load(t, Sources{})
	names := topics.Names{Group: "ncmp-group", Source: "dmi-cm-events", Common: "cm-events",
		Subscription: "subscription", Response: "subscription-response", Client: "cm-events-{client}", Lifecycle: "ncmp-events",
		PluginRequest: "ncmp-dmi-cm-avc-subscription", PluginResponse: "dmi-ncmp-cm-avc-subscription", ClientResponse: "cm-responses-{client}"}
	if s.Names != names || s.Connection.Brokers[0] != "localhost:9092" || s.Connection.TLS != nil || s.Connection.SASL != nil ||
		!s.Notifications || s.ExactlyOnce || s.Concurrency != 2 || s.MaxPollRecords != 500 || s.TransactionIDPrefix != "tx-" ||
		s.SessionTimeout != 10*time.Second || s.Roles != (Roles{Subscriptions: true, Forward: true, Cache: true}) ||
		s.HTTP.Address != "127.0.0.1:8080" || s.StateDir == "" {
		t.Errorf("got %+v", s)
	}
}

func TestPrecedence(t *testing.T) {
	theirs := "spring.kafka.consumer.group-id: their-key\n"
	both := file(t, theirs+"group: our-key\n")
	variables := []string{"CMRELAY_GROUP=our-variable", "SPRING_KAFKA_CONSUMER_GROUPID=spring-variable", "NCMP_CONSUMER_GROUP_ID=their-variable"}
	for want, from := range map[string]Sources{
		"flag":            {Flags: map[string]string{"group": "flag"}, Environ: variables, File: both},
		"our-variable":    {Environ: variables, File: both},
		"spring-variable": {Environ: variables[1:], File: both},
		"their-variable":  {Environ: variables[2:], File: both},
		"our-key":         {Environ: []string{"CMRELAY_GROUP=", "CMRELAY_CONFIG=" + both}},
		"their-key":       {File: file(t, theirs)},
		"010":             {File: file(t, "\ufeffgroup: 010\r\n")},
	} {
		if got := load(t, from).Names.Group; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEmptyTurnsTheCommonTopicOff(t *testing.T) {
	for _, from := range []Sources{
		{Flags: map[string]string{"common-topic": ""}},
		{Environ: []string{"CMRELAY_COMMON_TOPIC="}, File: ncmpFile},
		{File: file(t, "common-topic:\n")},
	} {
		if got := load(t, from).Names.Common; got != "" {
			t.Errorf("%+v gave %q", from, got)
		}
	}
}

func TestNCMPFile(t *testing.T) {
	s := load(t, Sources{File: ncmpFile, Environ: []string{"notification_enabled=false", "DMI_CM_EVENTS_TOPIC=in"}})
	got := fmt.Sprint(s.Connection.Brokers, s.Names, s.Notifications, s.ExactlyOnce, s.Concurrency, s.ListKeys.Of("", "acl-set"), s.Connection.SASL)
	if want := "[kafka:29092] {lab-group in all-in subscription subscription-response cm-events-{client} ncmp-events ncmp-dmi-cm-avc-subscription dmi-ncmp-cm-avc-subscription  cm-responses-{client}} false true 4 [name type] <nil>"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if want := (Effective{"concurrency", "4", ncmpFile + ":32 ncmp.notifications.avc-event-consumer.concurrency"}); !slices.Contains(s.Effective, want) {
		t.Errorf("%v lacks %v", s.Effective, want)
	}
}

func TestNCMPSecurity(t *testing.T) {
	s := load(t, Sources{File: ncmpFile, Environ: []string{"SPRING_PROFILES_ACTIVE=x,secure", "CPS_USERNAME=u", "CPS_PASSWORD=s3cr-http"}})
	if s.Connection.TLS == nil || s.Connection.SASL.Name() != "SCRAM-SHA-512" || s.sasl.Username != "cps" || s.sasl.Password.Text != `s3cr"et;` || s.HTTP.Admin.Password() != "s3cr-http" {
		t.Errorf("got %+v", s)
	}
	if shown := fmt.Sprint(s.Effective); strings.Contains(shown, "s3cr") {
		t.Errorf("a secret is shown: %s", shown)
	}
}

func TestNCMPIsReadOnlyIfThatIsAskedFor(t *testing.T) {
	if s := load(t, Sources{File: ncmpFile, Environ: []string{"NCMP_URL=http://cps", "NCMP_USERNAME=u"}}); s.NCMP.URL+s.NCMP.Username != "" {
		t.Errorf("got %+v", s.NCMP)
	}
}

func TestPasswordFilesAreFollowed(t *testing.T) {
	path := file(t, "\ufeff s3cret\r\n")
	s := load(t, Sources{
		Flags: map[string]string{
			"sasl-mechanism": "plain", "sasl-username": "u", "sasl-password-file": path,
			"ncmp-url": "http://127.0.0.1:1", "ncmp-username": "u", "ncmp-password-file": path,
			"http-username": "u", "http-password-file": path, "http-read-only-username": "r", "http-read-only-password-file": path,
		},
		Environ: []string{"CMRELAY_SASL_PASSWORD=other"},
	})
	for _, want := range []string{" s3cret", "next"} {
		_, sent, err := s.Connection.SASL.Authenticate(t.Context(), "")
		got := []string{strings.TrimPrefix(string(sent), "\x00u\x00"), s.NCMP.Password(), s.HTTP.Admin.Password(), s.HTTP.ReadOnly.Password()}
		if err != nil || !slices.Equal(got, slices.Repeat([]string{want}, 4)) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
		if err := os.WriteFile(path, []byte("next\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if want := (Effective{"sasl-password", "(hidden)", path}); !slices.Contains(s.Effective, want) {
		t.Errorf("%v lacks %v", s.Effective, want)
	}
}

func TestOAuthFromNCMPsProperties(t *testing.T) {
	const (
		start  = "spring.kafka.security.protocol: SASL_SSL\nspring.kafka.properties:\n  sasl.mechanism: OAUTHBEARER\n"
		module = "  sasl.jaas.config: org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
		url    = "  sasl.oauthbearer.token.endpoint.url: https://127.0.0.1:1/token\n"
	)
	for properties, want := range map[string]string{
		url + module + `clientId='id' clientSecret='s3cret' scope='a b' extension_logicalCluster='lkc-1' extension_identityPoolId='p,q';`: "a b||[identityPoolId=p,q logicalCluster=lkc-1]",
		module + `oauth.client.id="id" oauth.client.secret="s3cret" oauth.token.endpoint.uri="https://127.0.0.1:1/token" ` +
			`oauth.scope="a" oauth.audience="kafka" oauth.sasl.extension.site="west";`: "a|kafka|[site=west]",
		url + module + ";\n  sasl.oauthbearer: {scope: a, client.credentials.client: {id: id, secret: s3cret}}": "a||[]",
	} {
		s := load(t, Sources{File: file(t, start+properties)})
		oauth := s.sasl.OAuth
		got := fmt.Sprint(s.Connection.SASL.Name(), " ", s.sasl.Username, " ", s.sasl.Password.Text, " ", oauth.TokenURL, " ", oauth.Scope, "|", oauth.Audience, "|", oauth.Extensions)
		if want = "OAUTHBEARER id s3cret https://127.0.0.1:1/token " + want; got != want || strings.Contains(fmt.Sprint(s.Effective), "s3cret") {
			t.Errorf("got %s, want %s, with the secret hidden in %v", got, want, s.Effective)
		}
	}
}

func TestMistakes(t *testing.T) {
	const sasl = "spring.kafka.security.protocol: SASL_PLAINTEXT\nspring.kafka.properties:\n  sasl.mechanism: PLAIN\n  sasl.jaas.config: "
	const ssl = "spring.kafka.security.protocol: SSL\nspring.kafka.ssl."
	const oauth = "sasl-mechanism: OAUTHBEARER\nsasl-oauth-token-url: "
	bomb := "a0: &a0 {x: 1, y: 1}\n"
	for i := range 25 {
		bomb += fmt.Sprintf("a%d: &a%[1]d {x: *a%d, y: *a%[2]d}\n", i+1, i)
	}
	for text, want := range map[string]string{
		"\nbrokerz: a":                                   `f.yml:2: "brokerz" is not a setting`,
		"cmrelay: {colour: red}":                         "cmrelay.colour",
		"sasl: {mechanizm: PLAIN}":                       "sasl.mechanizm",
		"notifications: {enabled: false}":                "notifications.enabled",
		"group: a\ngroup: b":                             "already defined",
		"brokers=a:1":                                    "expected YAML keys",
		"brokers: a:b":                                   "HOST:PORT",
		"concurrency: 0\nroles: all":                     "subscriptions, forward, cache",
		"concurrency: two":                               `concurrency: "two" is not valid`,
		"session-timeout: 10":                            "unit",
		"exactly-once: maybe":                            "true or false",
		"list-keys: acl":                                 "acl-set=name,type",
		"group: ${NOPE}":                                 "${NOPE} is not set",
		"group: ${group}${group}":                        "without end",
		"common-topic: dmi-cm-events":                    "two purposes",
		"tls: false\ntls-ca-file: x":                     "turns TLS off",
		"sasl-username: u":                               "need --sasl-mechanism",
		"sasl-mechanism: PLAIN":                          "CMRELAY_SASL_PASSWORD",
		"sasl-mechanism: GSSAPI":                         "not supported",
		"sasl-mechanism: OAUTHBEARER":                    "needs --sasl-oauth-token-url",
		"sasl-oauth-token-url: https://a":                "needs --sasl-mechanism OAUTHBEARER",
		oauth + "https://u:s3cret@a":                     "has a login in it",
		oauth + "https://a\nsasl-oauth-extension: a-b=c": "NAME=VALUE",
		"http-read-only-username: u":                     "CMRELAY_HTTP_READ_ONLY_PASSWORD go together",
		"{http-username: u, http-read-only-username: u}": "different names",
		"http-tls-key-file: k":                           "needs --http-tls-cert-file",
		sasl + `a.OAuthBearerLoginModule required oauth.refresh.token="s3cret";`: "oauth.refresh.token is not supported",
		"ncmp-url: cps-core:8080":                                   "use a URL such as",
		"ncmp-url: http://u:s3cret@cps":                             "has a login in it",
		"ncmp-url: http://u:s3cret/@cps":                            "use a URL such as",
		"ncmp-url: http://cps\nncmp-username: u":                    "both or neither",
		"http-username: u":                                          "both or neither",
		"spring.kafka.security.protocol: X":                         "PLAINTEXT",
		"spring.kafka.security.protocol: SASL_SSL":                  "Kerberos",
		sasl + `password="s3cret"`:                                  "expected a JAAS line",
		sasl + `a.Krb5LoginModule required password="s3cret";`:      "Krb5LoginModule is not supported",
		sasl + `a.PlainLoginModule required password="s3cret" junk`: "expected a JAAS line",
		ssl + "trust-store-location: classpath:t.p12":               "class path",
		ssl + "trust-store-location: file:/no/such.p12":             "open /no/such.p12",
		ssl + "bundle: b":                                           "bundles",
		bomb:                                                        "more than",
		strings.Repeat("#", spring.MaxFileBytes+1):                  "larger than",
	} {
		_, err := Load(Sources{File: file(t, text)})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.80q: got %v, want an error about %q", text, err, want)
		}
	}
}
