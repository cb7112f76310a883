package ncmp

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
	"github.com/cmrelay/cmrelay/internal/yang/schema"
)

func TestSchemasComeFromReadyDevicesAndABrokenOneIsLeftAlone(t *testing.T) {
	server, client := start(t)
	known := &table{rows: map[string]inventory.Device{}}
	for handle, tag := range map[string]string{"ch-1": "t1", "gone": "t1", "broken": "t2", "advised": "t3", "upgraded": "t3"} {
		known.rows[handle] = inventory.Device{Facts: inventory.Facts{ModuleSetTag: tag}}
	}
	device := func(handle, tag, state, module string) {
		server.On(ncmptest.Device(handle), ncmptest.OK(`{"moduleSetTag":"`+tag+`","state":{"cmHandleState":"`+state+`"}}`))
		server.On(ncmptest.Modules(handle), ncmptest.OK(`[{"moduleName":"m","content":"module m { namespace u; prefix m; `+module+` }"}]`))
	}
	device("broken", "t2", "READY", "import absent { prefix a; }")
	device("advised", "t3", "ADVISED", "")
	device("upgraded", "t4", "READY", "")

	var log strings.Builder
	stored := map[string]string{}
	s := Schemas{Client: client, Known: known, Log: slog.New(slog.NewTextHandler(&log, nil)), Store: func(_ context.Context, tag string, outline schema.Outline) error {
		stored[tag] = outline.Modules[0].Name
		return nil
	}}
	s.Fetch(t.Context(), []string{"t1", "t2", "t3"})
	if len(stored) != 1 || stored["t1"] != "lab-ran" {
		t.Errorf("stored %v", stored)
	}

	device("advised", "t3", "READY", "")
	s.retries["t3"].at = time.Now().Add(time.Hour)
	if s.Fetch(t.Context(), []string{"t2", "t3"}); len(stored) != 1 {
		t.Error("a tag was tried again before its time")
	}
	s.retries["t3"].at = time.Now()
	if s.Fetch(t.Context(), []string{"t2", "t3"}); stored["t3"] != "m" {
		t.Errorf("stored %v", stored)
	}
	if server.Asked(ncmptest.Modules("broken")) != 1 || strings.Count(log.String(), "level=ERROR") != 1 || !strings.Contains(log.String(), "m.yang") {
		t.Errorf("the log is\n%s", &log)
	}
}
