package security

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

// Four deployments share one cluster. Each fault lasts until the brokers have given up on the replica.
func TestCredentialsAndACLsFailForLongerThanASession(t *testing.T) {
	t.Parallel()
	// Without this setting, open connections would outlive their password.
	opts := harness.Options{Real: harness.Real(), Properties: map[string]string{"connections.max.reauth.ms": "2000"}}
	cluster, security := steps.SecuredCluster(t, opts, steps.WithSCRAM)
	rights := steps.DocumentedRights(t)

	type victim struct {
		*steps.Traffic
		replica     *harness.Replica
		exactlyOnce bool
		setAccess   func(allowed bool)
	}
	var victims []victim
	for _, exactlyOnce := range []bool{false, true} {
		for _, fault := range []string{"credentials", "ACLs"} {
			d := steps.DeploySecured(t, cluster, security, rights)
			d.ShortSessions()
			r := d.Start(fmt.Sprintf("--exactly-once=%t", exactlyOnce))
			victims = append(victims, victim{steps.NewTraffic(t, d), r, exactlyOnce, func(allowed bool) {
				secret, change := steps.Password, cluster.AddACLs
				if !allowed {
					secret, change = "changed", cluster.RemoveACLs
				}
				if fault == "credentials" {
					harness.Check(t, cluster.SetPassword(harness.Context(t), steps.SCRAM512, d.Prefix+"cmrelay", secret))
					return
				}
				for _, r := range rights {
					harness.Check(t, change(harness.Context(t), r.ACL(t, d)))
				}
			}})
		}
	}

	for _, v := range victims {
		v.Send(100)
		v.setAccess(false)
	}
	for _, v := range victims {
		harness.EventuallyTrue(t, "the replica's session has ended", func() bool { return steps.GroupMembers(t, v.D, v.D.Group) == 0 })
		v.Send(100)
	}
	for _, v := range victims {
		if lag, err := cluster.Lag(harness.Context(t), v.D.Group, v.D.Source); err != nil || lag == 0 {
			t.Fatalf("the fault has had no effect: the lag is %d (%v)", lag, err)
		}
		steps.AwaitPage(t, v.replica, "/healthz", http.StatusOK)
		if cluster.Real() && !regexp.MustCompile("SASL|AUTHORIZATION").MatchString(v.replica.Log()) {
			t.Error("the log doesn't give the cause")
		}
		v.setAccess(true)
	}

	for _, v := range victims {
		v.D.Drain()
		for _, topic := range []string{v.D.Topic("A"), v.D.Topic("B"), v.D.Common} {
			v.AwaitResumed(topic)
		}
		v.Verify(v.exactlyOnce)
		v.D.Unsubscribe("A-1")
		harness.Check(t, v.replica.AwaitReady(harness.Context(t)))
	}
}
