package workload

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// branches are the parts of a device's tree that change. An event has one edit in each, in varying order.
var branches = [...]struct{ function, list, leaf string }{
	{"GNBCUCPFunction", "NRCellCU", "cellLocalId"},
	{"GNBDUFunction", "NRCellDU", "nRPCI"},
	{"GNBCUUPFunction", "EP_S1U", "vlanId"},
}

// branchSet has a bit for each of the branches.
type branchSet uint8

const allBranches branchSet = 1<<len(branches) - 1

func (s branchSet) has(branch int) bool { return s&(1<<branch) != 0 }

const (
	eventType    = "org.onap.cps.ncmp.events.avc1_0_0.AvcEvent"
	handlePrefix = "ch-"
	// The ce_id is a UUID whose last group is the event's number.
	idLength     = 36
	numberDigits = 12
	headerCount  = 8
	// maxEventSize is enough for any event's key, headers and value.
	maxEventSize = 1152
)

// Event makes the event with a number. The record has no topic yet.
func (w *Workload) Event(number int) *kgo.Record {
	buf := new(eventBuffer)
	w.write(buf, number, allBranches)
	return &buf.record
}

// eventBuffer holds a record and the memory that it points into. An event then costs one allocation, or none if the buffer is reused.
type eventBuffer struct {
	record  kgo.Record
	headers [headerCount]kgo.RecordHeader
	data    [maxEventSize]byte
}

func (w *Workload) rngOf(number int) splitMix { return splitMix(mix(w.seed + uint64(number))) }

func (w *Workload) handleOf(number int) int {
	rng := w.rngOf(number)
	return rng.intN(len(w.subscribers))
}

// write renders an event as a client of some branches must get it.
func (w *Workload) write(buf *eventBuffer, number int, keep branchSet) {
	rng := w.rngOf(number)
	free := buf.data[:0]
	take := func(written []byte) []byte {
		free = written[len(written):]
		return written[:len(written):len(written)]
	}
	buf.record.Key = take(appendHandle(free, rng.intN(len(w.subscribers))))
	buf.headers = [...]kgo.RecordHeader{
		{Key: "ce_specversion", Value: take(append(free, "1.0"...))},
		{Key: "ce_id", Value: take(appendUUID(free, rng.next(), uint64(number)))},
		{Key: "ce_source", Value: take(append(free, "DMI"...))},
		{Key: "ce_type", Value: take(append(free, eventType...))},
		{Key: "ce_dataschema", Value: take(append(free, "urn:cps:"+eventType+":1.0.0"...))},
		{Key: "ce_time", Value: take(appendTime(free, number))},
		{Key: "ce_correlationid", Value: take(appendUUID(free, rng.next(), rng.next()))},
		{Key: "ce_destination", Value: take(append(free, "dmi-cm-events"...))},
	}
	buf.record.Headers = buf.headers[:]
	buf.record.Value = take(w.appendValue(free, number, rng, keep))
}

func (w *Workload) appendValue(b []byte, number int, rng splitMix, keep branchSet) []byte {
	b = append(b, `{"data":{"push-change-update":{"datastore-changes":{"ietf-yang-patch:yang-patch":{"patch-id":"`...)
	b = appendDigits(b, rng.next(), 16, 10)
	b = append(b, `","edit":[`...)
	first := rng.intN(len(branches))
	for place := range branches {
		branch, edit := (first+place)%len(branches), splitMix(rng.next())
		if w.IsSynced() {
			b = append(appendChange(b, w.changesOf(number)[branch], place), ',')
		} else if keep.has(branch) {
			b = append(appendEdit(b, edit, place, branch), ',')
		}
	}
	return append(b[:len(b)-1], `]}}}}}`...)
}

func appendEdit(b []byte, rng splitMix, place, branch int) []byte {
	operation := [...]string{"replace", "replace", "merge", "create", "delete"}[rng.intN(5)]
	names := &branches[branch]
	b = appendNumber(b, `{"edit-id":"edit-`, place+1)
	b = append(append(b, `","operation":"`...), operation...)
	b = appendNumber(b, `","target":"ran-network:ran-network/NearRTRIC[@id='`, rng.intN(100))
	b = append(append(b, `']/`...), names.function...)
	b = appendNumber(b, `[@id='`, rng.intN(10))
	b = append(append(b, `']/`...), names.list...)
	b = appendNumber(b, `[@id='`, rng.intN(100_000))
	if operation == "delete" {
		return append(b, `']"}`...)
	}
	b = append(append(b, `']","value":{"attributes":{"`...), names.leaf...)
	b = appendNumber(b, `":`, rng.intN(1008))
	b = appendDigits(append(b, `,"userLabel":"`...), rng.next(), 16, 8)
	return append(b, `"}}}`...)
}

func appendNumber(b []byte, before string, n int) []byte {
	return strconv.AppendInt(append(b, before...), int64(n), 10)
}

func appendHandle(b []byte, handle int) []byte {
	return appendDigits(append(b, handlePrefix...), uint64(handle), 10, 6)
}

// HandleIndex is the number in a cm-handle id of a workload.
func HandleIndex(id []byte) (int, error) {
	return strconv.Atoi(string(id[min(len(id), len(handlePrefix)):]))
}

func appendUUID(b []byte, random, last uint64) []byte {
	b = appendDigits(b, random, 16, 8)
	b = appendDigits(append(b, '-'), random>>32, 16, 4)
	b = appendDigits(append(b, "-4"...), random>>48, 16, 3)
	b = appendDigits(append(b, "-a"...), random>>52, 16, 3)
	return appendDigits(append(b, '-'), last, 16, numberDigits)
}

// appendTime moves on a millisecond with each event. It does not read the clock, so that the event can be rebuilt.
func appendTime(b []byte, number int) []byte {
	ms := uint64(number)
	b = appendDigits(append(b, "2025-03-01T10:"...), ms/60_000%60, 10, 2)
	b = appendDigits(append(b, ':'), ms/1000%60, 10, 2)
	b = appendDigits(append(b, '.'), ms, 10, 3)
	return append(b, 'Z')
}

// appendDigits appends the last `width` digits of n.
func appendDigits(b []byte, n, base uint64, width int) []byte {
	b = append(b, make([]byte, width)...)
	for i := 1; i <= width; i++ {
		b[len(b)-i] = "0123456789abcdef"[n%base]
		n /= base
	}
	return b
}

// numberOf reads an event's number from a copy of it.
func numberOf(r *kgo.Record) (int, bool) {
	id := header(r, "ce_id")
	if len(id) != idLength {
		return 0, false
	}
	number, err := strconv.ParseUint(string(id[idLength-numberDigits:]), 16, 64)
	return int(number), err == nil
}

func header(r *kgo.Record, name string) []byte {
	for _, h := range r.Headers {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}
