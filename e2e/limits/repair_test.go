package limits

import (
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/e2e/harness"
	"github.com/cmrelay/cmrelay/e2e/steps"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

func TestARepairOfOneLeafOfALargeDeviceIsOneEdit(t *testing.T) {
	d := suite.Deploy(t, "A")
	server, data := steps.WithNCMP(t, d), harness.Device(20_000)
	if len(data) < 20e6 {
		t.Fatalf("the device has only %d bytes", len(data))
	}
	server.On(ncmptest.Data("CH-1"), ncmptest.OK(data))
	d.Start()
	tail := d.Tail(d.Topic("A"))
	steps.SubscribeSynced(t, d, "A-1", []string{"CH-1"})
	lines := func() []string { return steps.DeviceStream(tail.Records(), "CH-1") }
	steps.AwaitSynced(t, d, "A", "A-1", 1)
	before := len(steps.DeviceStream(d.Read(d.Topic("A")), "CH-1"))

	server.On(ncmptest.Data("CH-1"), ncmptest.OK(strings.Replace(data, `"id":"12345","pci":249`, `"id":"12345","pci":-1`, 1)))
	event := harness.Event("CH-1", 1)
	event.Value = []byte("junk")
	d.Publish(event)
	harness.EventuallyTrue(t, "the device is repaired", func() bool { return len(lines()) >= before+3 })
	const want = `gap A-1 unreadable stale
repair [{"edit-id":"1","operation":"replace","target":"/lab:site/cell=12345/pci","path":["lab:site","cell",{"id":"12345"},"pci"],"value":{"pci":-1}}]
repaired A-1`
	if got := strings.Join(lines()[before:], "\n"); got != want {
		t.Errorf("the client has got\n%.1000s\nwant\n%s", got, want)
	}
}
