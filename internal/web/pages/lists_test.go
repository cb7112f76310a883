package pages

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestNaturalOrder(t *testing.T) {
	sorted := []string{"", "9", "10", "C", "C-", "C-1", "C-1-2", "C-1-10", "C-1x", "C-2", "C-10", "C-19", "C-100", "C-x", "D"}
	for i, a := range sorted {
		for j, b := range sorted {
			if got := natural(a, b); (got < 0) != (i < j) || (got == 0) != (i == j) {
				t.Errorf("%q against %q gives %d", a, b, got)
			}
		}
	}
}

func TestWindowsCoverAListOnceWithTrueCounts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var added []string
	counts := map[string]int{}
	for range 1000 {
		name := fmt.Sprint("n", random.IntN(4*pageSize))
		added, counts[name] = append(added, name), counts[name]+1
	}
	var got []string
	for next := "/"; next != ""; {
		v := &visit{request: httptest.NewRequest(http.MethodGet, next, nil)}
		w := newWindow(v.id("after"))
		for _, name := range added {
			w.add(name)
		}
		names, links := w.page(v, "after")
		for _, name := range names {
			if *w.counts[name] != counts[name] {
				t.Errorf("%s is counted %d times, want %d", name, *w.counts[name], counts[name])
			}
		}
		got, next = append(got, names...), links.Next
	}
	if slices.SortFunc(added, natural); !slices.Equal(got, slices.Compact(added)) {
		t.Errorf("the pages have %v", got)
	}
}

func TestANeedleIsFoundInAnyCase(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune("aAaAbB-\röÖфФ")
	for range 2000 {
		text := make([]rune, random.IntN(20))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		from := random.IntN(len(text) + 1)
		part := slices.Clone(text[from : from+random.IntN(len(text)-from+1)])
		if len(part) > 0 && random.IntN(2) == 0 {
			part[random.IntN(len(part))] = letters[random.IntN(len(letters))]
		}
		want := strings.Contains(strings.ToLower(string(text)), strings.ToLower(string(part)))
		wanted := needle{text: strings.ToUpper(string(part))}
		if wanted.in(strings.Repeat(string(letters[random.IntN(len(letters))]), 300)); wanted.in(string(text)) != want {
			t.Fatalf("%q in %q should give %t", string(part), string(text), want)
		}
	}
}

func TestCellsStayText(t *testing.T) {
	for _, cell := range []string{"=1+1", "+1", "-1", "@site", "\t=1", " =1", "007", "1e5", "'x", "TRUE", "MAR-1"} {
		if asText(cell) != "'"+cell {
			t.Errorf("%q is left as it is", cell)
		}
	}
	for _, cell := range []string{"", "CH-1", "Öster", "/a=1", `{"a":1}`, "market-x"} {
		if asText(cell) != cell {
			t.Errorf("%q is changed", cell)
		}
	}
}
