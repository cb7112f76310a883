package onap

import (
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
)

func TestAPlaceholdersDefaultIsNoPasswordForThePages(t *testing.T) {
	t.Parallel()
	cmd, err := harness.Command(harness.Context(t), "config", "show", "--config", "-")
	harness.Check(t, err)
	cmd.Stdin = strings.NewReader("security.auth: {username: '${CPS_USERNAME:cpsuser}', password: '${CPS_PASSWORD:known-to-all}'}")
	shown, err := cmd.CombinedOutput()
	harness.Check(t, err)
	harness.Check(t, steps.ResultSays(harness.Result{Stdout: string(shown)}, 0, "http-password - default", "opens no page. Set CMRELAY_HTTP_PASSWORD"))
}
