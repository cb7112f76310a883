package device

import (
	"reflect"
	"testing"

	"github.com/cmrelay/cmrelay/codecs/stream"
	"github.com/cmrelay/cmrelay/codecs/versioned"
	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/yang/tree"
)

// The files have the rows that commit ecf11e5 wrote for these records, with a journal's pages cut to 400 bytes. It had no
// transactions, so a crash could leave any first part of them, with the input's offsets not yet committed.
func TestWhatACrashOfAnEarlierReleaseLeftIsCompleted(t *testing.T) {
	r, s := newFixture(t), goldenSchema(t)
	first, load := r.event(0, alarm(1), edit("merge", "/site/mtu", "1"), alarm(2)), r.load(alarms(9))
	for name, c := range map[string]struct {
		input map[int64]record
		want  string
		load  int64
	}{
		"cache-rows-event-first.v2.txt": {
			map[int64]record{0: first, 1: r.load(alarms(9), first), 2: r.event(2, alarm(3))},
			`{"lab:site":{"mtu":1,"alarms":{"active":[{"fault":9},{"fault":1},{"fault":2},{"fault":3}]}}}`, 2,
		},
		"cache-rows-load-first.v2.txt": {map[int64]record{0: load, 1: r.event(1, alarm(3))}, alarms(9, 3), 1},
		// The load came without a schema, and offset 1 asked for the conversion.
		"cache-rows-converted.v2.txt": {map[int64]record{0: load, 2: r.event(2, alarm(3))}, alarms(9, 3), 1},
	} {
		t.Run(name, func(t *testing.T) {
			rows := goldenRows(t, name)
			for written := range len(rows) + 1 {
				r := withSchema(t, s)
				r.write(rows[:written]...)
				r.convert(r.read("", true))
				for offset := range int64(3) {
					if one, found := c.input[offset]; found {
						_, fault := r.apply(one, offset)
						check(t, fault)
					}
				}
				if got := r.read("", true); got != c.want || r.loadNumber() != c.load {
					t.Errorf("after a crash at row %d, the tree has load %d and is %s", written, r.loadNumber(), got)
				}
			}
		})
	}
}

func TestAWholeJournalIsReadBeforeItsRowsAreWritten(t *testing.T) {
	rows, whole := goldenRows(t, "cache-rows.v2.txt"), withSchema(t, goldenSchema(t))
	whole.write(rows...)
	r := withSchema(t, whole.model.Schema)
	for _, row := range rows {
		if r.write(row); r.read("", true) != whole.read("", true) {
			t.Errorf("after %s the tree reads as %s", row.Key, r.read("", true))
		}
	}
}

func TestACallToConvertOpensAsAnInputWithNothingToDo(t *testing.T) {
	got, err := versioned.Unmarshal[Input](golden.Read(t, "cache-convert.v1.json"))
	if err != nil || !reflect.DeepEqual(got, Input{Tree: Tree{"CH/1", 7}}) {
		t.Errorf("it reads as %+v, %v", got, err)
	}
}

func TestTheStreamsTableSaysWhatIsServed(t *testing.T) {
	got := servedIn(map[string][]byte{"A": golden.Read(t, "streams-client.v1.json"), "B": []byte("junk")})
	if want := (map[string]stream.Served{"A-10": {Snapshots: 7, Replay: 8}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEachRowOfTheSnapshotsTableGoesToItsPartition(t *testing.T) {
	const partitions, handle, mark = 4, "CH/2", "mark"
	own, device := PartitionOf(handle, partitions), golden.Read(t, "snapshots-device.v1.json")
	if own == 0 {
		t.Fatal("the device must not share the clients' partition")
	}
	old := map[string][]byte{
		"A": golden.Read(t, "snapshots-client.v1.json"), "A/" + handle: device,
		"B/" + handle: []byte(`{"format":1,"data":{"notified":["B-1"]}}`),
	}
	for number := range int32(partitions) {
		want := map[string]string{mark: `{"format":2,"data":{"subscriptions":null,"topicId":"","sourceId":""}}`}
		switch number {
		case 0:
			want[clientKey("A")] = `{"format":2,"data":{"subscriptions":{"A-1":{"serial":"17","synced":8,"ended":true}},"topicId":"0a","sourceId":"0b","losses":3}}`
		case own:
			want[sentKey(handle)] = `{"format":2,"data":{"A":{"notified":["A-1"],"holds":true},"B":{"notified":["B-1"]}}}`
		}
		if got := byKey(inherited(old, mark, number, partitions)); !reflect.DeepEqual(got, want) {
			t.Errorf("partition %d gets %v, want %v", number, got, want)
		}
	}
}

func byKey(rows []tree.Change) map[string]string {
	values := map[string]string{}
	for _, row := range rows {
		values[row.Key] = string(row.Value)
	}
	return values
}
