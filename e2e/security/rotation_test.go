package security

import (
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/kafka/security/oauthtest"
)

// mountSecrets puts a certificate, its key and a password in dir/now, by swapping a symbolic link as Kubernetes does.
func mountSecrets(t *testing.T, dir string, security *harness.Security, password string) {
	t.Helper()
	cert, certErr := os.ReadFile(security.CertFile)
	key, keyErr := os.ReadFile(security.KeyFile)
	version, link := t.TempDir(), filepath.Join(dir, "next")
	harness.Check(t, errors.Join(certErr, keyErr,
		os.WriteFile(filepath.Join(version, "cert"), cert, 0o600), os.WriteFile(filepath.Join(version, "key"), key, 0o600),
		os.WriteFile(filepath.Join(version, "password"), []byte(password), 0o600),
		os.Symlink(version, link), os.Rename(link, filepath.Join(dir, "now"))))
}

// The brokers change first, and take no old secret afterwards. The embedded broker has no OAUTHBEARER.
func TestSecretsAreRotatedUnderLoad(t *testing.T) {
	t.Parallel()
	const next = "another-horse"
	opts := harness.Options{Real: harness.Real(), Properties: map[string]string{"connections.max.reauth.ms": "60000"}}
	cluster, security := steps.SecuredCluster(t, opts, func(s *harness.Security) { s.Mechanism, s.Mutual = steps.SCRAM512, true })
	tokens := oauthtest.Start(t, steps.Password, 10*time.Second)
	secrets := t.TempDir()
	mountSecrets(t, secrets, security, steps.Password)

	type relay struct {
		*steps.Traffic
		*harness.Replica
		stop        func()
		exactlyOnce bool
	}
	var relays []relay
	start := func(exactlyOnce bool, login ...string) {
		d := steps.DeploySecured(t, cluster, security, steps.DocumentedRights(t))
		d.ShortSessions()
		r := d.Start(append(login, "--tls-ca-file="+secrets+"/now/cert", "--tls-cert-file="+secrets+"/now/cert",
			"--tls-key-file="+secrets+"/now/key", "--sasl-password-file="+secrets+"/now/password")...)
		tr := steps.NewTraffic(t, d)
		relays = append(relays, relay{tr, r, tr.Flow(), exactlyOnce})
		tr.AwaitProgress()
	}
	start(true, "--exactly-once")
	if cluster.Real() {
		oauth := []string{"--sasl-mechanism=OAUTHBEARER", "--sasl-oauth-token-url=" + tokens.URL, "--sasl-oauth-ca-file=" + tokens.CAFile}
		start(false, append(oauth, "--sasl-oauth-scope="+oauthtest.Scope)...)
		doctor := relays[1].D.Run("", append([]string{"doctor", "--tls-cert-file=" + security.CertFile, "--tls-key-file=" + security.KeyFile, "--sasl-oauth-scope=other"}, oauth...)...)
		if doctor.Code == 0 || !strings.Contains(doctor.Stdout+doctor.Stderr, "the broker refuses the token") {
			t.Errorf("with the wrong scope: %+v", doctor)
		}
		// The broker ends each session with its token, so forwarding lives on renewed ones.
		tokens.SetSecret(next)
		steps.AwaitLog(t, relays[1].Replica, "invalid_client")
	}

	// A lone broker that is stopping can drop the markers of a transaction, which then stays open for ever.
	relays[0].stop()
	relays[0].D.Drain()
	harness.Check(t, cluster.SetPassword(harness.Context(t), steps.SCRAM512, relays[0].D.Prefix+"cmrelay", next))
	harness.Check(t, security.Renew())
	harness.Check(t, cluster.Reconnect(harness.Context(t)))
	relays[0].stop = relays[0].Flow()
	steps.AwaitLog(t, relays[0].Replica, "x509")

	mountSecrets(t, secrets, security, next)
	for _, r := range relays {
		r.AwaitProgress()
		r.stop()
	}
	for _, r := range relays {
		r.D.Drain()
		for _, topic := range []string{r.D.Topic("A"), r.D.Topic("B"), r.D.Common} {
			r.AwaitResumed(topic)
		}
		r.Verify(r.exactlyOnce)
		r.D.Unsubscribe("A-1")
		if log := r.Log(); !strings.Contains(log, "a secret was read again") || strings.Contains(log, "horse") {
			t.Error("the log doesn't tell of the change, or holds a password")
		}
	}
}

func TestThePagesOverHTTPSForTwoUsers(t *testing.T) {
	d := suite.Deploy(t)
	security, err := harness.NewSecurity(t.TempDir())
	harness.Check(t, err)
	secrets := t.TempDir()
	mountSecrets(t, secrets, security, steps.Password)
	d.Env = []string{"CMRELAY_HTTP_USERNAME=admin", "CMRELAY_HTTP_PASSWORD=admins"}
	r := d.Launch("--http=0.0.0.0:0", "--http-tls-cert-file="+secrets+"/now/cert", "--http-tls-key-file="+secrets+"/now/key",
		"--http-read-only-username=viewer", "--http-read-only-password-file="+secrets+"/now/password")
	ask := func(trust *tls.Config, method, login, path string) int {
		request, err := http.NewRequestWithContext(harness.Context(t), method, "https://"+login+r.Address+path, nil)
		harness.Check(t, err)
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}).Do(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	old := security.ClientTLS()
	harness.EventuallyTrue(t, "it is ready", func() bool { return ask(old, "GET", "", "/readyz") == http.StatusOK })
	want := func(status int, trust *tls.Config, method, login, path string) {
		t.Helper()
		if got := ask(trust, method, login, path); got != status {
			t.Errorf("%s %s%s: got %d, want %d", method, login, path, got, status)
		}
	}
	const dataSync = "/ncmp/v1/ch/CH-1/data-sync?dataSyncEnabled="
	viewer := "viewer:" + steps.Password + "@"
	want(http.StatusUnauthorized, old, "GET", "", "/")
	want(http.StatusOK, old, "PUT", "admin:admins@", dataSync+"true")
	want(http.StatusForbidden, old, "PUT", viewer, dataSync+"false")
	want(http.StatusOK, old, "GET", viewer, "/ncmp/v1/ch/CH-1/state")

	harness.Check(t, security.Renew())
	mountSecrets(t, secrets, security, "next")
	want(0, old, "GET", "", "/healthz")
	want(http.StatusUnauthorized, security.ClientTLS(), "GET", viewer, "/")
	want(http.StatusOK, security.ClientTLS(), "GET", "viewer:next@", "/")
}
