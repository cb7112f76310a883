package delivery

import (
	"slices"
	"testing"
	"time"
)

func TestFetchesAlternateBetweenTheLongestBacklogAndEachInTurn(t *testing.T) {
	p := &partition{}
	p.hold("long", 0, fault{})
	p.hold("middle", 5000, fault{})
	p.hold("twin", 5000, fault{})
	p.hold("short", 9000, fault{})
	var got []int64
	for fetch := range 10 {
		if fetch == 2 { // A newcomer queues behind those that have waited longer.
			p.hold("late", 9500, fault{})
		}
		offset := p.nextFetch(p.cursors)
		got = append(got, offset)
		for _, h := range p.cursors {
			if h.Offset == offset {
				h.Offset += 10
			}
		}
	}
	if want := []int64{9000, 0, 5000, 10, 9010, 20, 9500, 30, 5010, 40}; !slices.Equal(got, want) {
		t.Errorf("the fetches began at %v, want %v", got, want)
	}
}

func TestThePartitionThatHasWaitedLongestIsReadAgainFirst(t *testing.T) {
	now := time.Now()
	w := &worker{group: &Group{cfg: GroupConfig{Holding: &Holding{}}}, partitions: map[int32]*partition{}, prepared: now}
	for number, readAfter := range []time.Duration{-time.Minute, -time.Hour, time.Hour, -time.Second} {
		p := &partition{number: int32(number), readAfter: now.Add(readAfter)}
		p.hold("a", 0, fault{})
		w.partitions[p.number] = p
	}
	var got []int32
	for p, _ := w.longestUnread(); p != nil; p, _ = w.longestUnread() {
		got, p.cursors = append(got, p.number), nil
	}
	if want := []int32{1, 0, 3}; !slices.Equal(got, want) {
		t.Errorf("the partitions were read in the order %v, want %v", got, want)
	}
}
