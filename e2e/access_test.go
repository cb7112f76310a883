package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/e2e/harness"
)

// Four deployments share the one minute.
func TestCredentialsAndACLsFailForAMinute(t *testing.T) {
	// Without this setting, open connections would outlive their password.
	opts := harness.Options{Real: harness.Real(), Properties: map[string]string{"connections.max.reauth.ms": "10000"}}
	cluster, security := securedCluster(t, opts, withSCRAM)
	rights := documentedRights(t)

	type victim struct {
		*traffic
		replica     *harness.Replica
		exactlyOnce bool
		setAccess   func(allowed bool)
	}
	var victims []victim
	for _, exactlyOnce := range []bool{false, true} {
		for _, fault := range []string{"credentials", "ACLs"} {
			d := deploySecured(t, cluster, security, rights)
			d.ShortSessions()
			r := d.Start(fmt.Sprintf("--exactly-once=%t", exactlyOnce))
			victims = append(victims, victim{newTraffic(t, d), r, exactlyOnce, func(allowed bool) {
				secret, change := password, cluster.AddACLs
				if !allowed {
					secret, change = "changed", cluster.RemoveACLs
				}
				if fault == "credentials" {
					harness.Check(t, cluster.SetPassword(harness.Context(t), scram512, d.Prefix+"cmrelay", secret))
					return
				}
				for _, r := range rights {
					harness.Check(t, change(harness.Context(t), r.acl(t, d)))
				}
			}})
		}
	}

	for _, v := range victims {
		v.send(100)
		v.setAccess(false)
	}
	// Here the time is the fault itself, not a wait for something. It passes while the other tests run.
	end := time.Now().Add(time.Minute)
	t.Parallel()
	for over := false; !over; over = time.Now().After(end) {
		time.Sleep(min(5*time.Second, time.Until(end)))
		for _, v := range victims {
			v.send(50)
		}
	}
	for _, v := range victims {
		if lag, err := cluster.Lag(harness.Context(t), v.d.Group, v.d.Source); err != nil || lag == 0 {
			t.Fatalf("the fault has had no effect: the lag is %d (%v)", lag, err)
		}
		awaitPage(t, v.replica, "/healthz", http.StatusOK)
		if cluster.Real() && !regexp.MustCompile("SASL|AUTHORIZATION").MatchString(v.replica.Log()) {
			t.Error("the log doesn't give the cause")
		}
		v.setAccess(true)
	}

	for _, v := range victims {
		v.d.Drain()
		for _, topic := range []string{v.d.Topic("A"), v.d.Topic("B"), v.d.Common} {
			v.awaitResumed(topic)
		}
		v.verify(v.exactlyOnce)
		v.d.Unsubscribe("A-1")
		harness.Check(t, v.replica.AwaitReady(harness.Context(t)))
	}
}
