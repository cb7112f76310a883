package checker

import (
	"reflect"
	"testing"
)

func TestEachCheckCanFail(t *testing.T) {
	type findings struct{ lost, repeated, reordered, unexpected []int }
	// Even ids have one key and odd ids another.
	for name, tc := range map[string]struct {
		expected, read []int
		want           findings
	}{
		"nothing wrong":                  {[]int{0, 2, 4}, []int{0, 2, 4}, findings{}},
		"keys have no common order":      {[]int{0, 1, 2, 3}, []int{1, 3, 0, 2}, findings{}},
		"losses in several blocks":       {[]int{0, 63, 64, 65, 1 << 30}, []int{64}, findings{lost: []int{0, 63, 65, 1 << 30}}},
		"expected twice, lost once":      {[]int{2, 2}, nil, findings{lost: []int{2}}},
		"a repeat is not reordered":      {[]int{0, 2}, []int{0, 2, 0}, findings{repeated: []int{0}}},
		"a repeat hides no loss":         {[]int{0, 2}, []int{0, 0}, findings{lost: []int{2}, repeated: []int{0}}},
		"each late event is reordered":   {[]int{0, 2, 4}, []int{4, 0, 2}, findings{reordered: []int{0, 2}}},
		"another event hides no loss":    {[]int{0}, []int{64}, findings{lost: []int{0}, unexpected: []int{64}}},
		"unexpected events are followed": {[]int{0}, []int{2, 2, 0}, findings{repeated: []int{2}, reordered: []int{0}, unexpected: []int{2, 2}}},
	} {
		t.Run(name, func(t *testing.T) {
			topic := NewTopic[int]()
			for _, id := range tc.expected {
				topic.Expect(id)
			}
			var got findings
			for _, id := range tc.read {
				if !topic.Expects(id) {
					got.unexpected = append(got.unexpected, id)
				}
				switch topic.Observe(id%2, Event{ID: id, Offset: int64(id)}) {
				case Repeated:
					got.repeated = append(got.repeated, id)
				case Reordered:
					got.reordered = append(got.reordered, id)
				}
			}
			if got.lost = topic.Lost(); !reflect.DeepEqual(got, tc.want) || topic.LostCount() != len(got.lost) {
				t.Errorf("got %+v and a count of %d lost, want %+v", got, topic.LostCount(), tc.want)
			}
		})
	}
}

func TestOrderFollowsOffsetsAndNotIDs(t *testing.T) {
	topic := NewTopic[string]()
	newest := Event{ID: 1, Offset: 20}
	got := []Arrival{topic.Observe("k", Event{ID: 2, Offset: 10}), topic.Observe("k", newest), topic.Observe("k", Event{ID: 3, Offset: 15})}
	if want := []Arrival{InOrder, InOrder, Reordered}; !reflect.DeepEqual(got, want) || topic.Newest("k") != newest {
		t.Errorf("got %v with the newest %v, want %v with %v", got, topic.Newest("k"), want, newest)
	}
}

func TestAnEventObservedBeforeItIsExpectedIsNotLost(t *testing.T) {
	topic := NewTopic[string]()
	topic.Observe("k", Event{ID: 1})
	topic.Expect(1)
	if topic.LostCount() != 0 || topic.Lost() != nil {
		t.Errorf("%d lost: %v", topic.LostCount(), topic.Lost())
	}
}
