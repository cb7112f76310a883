package fdn

import (
	"slices"
	"strings"
	"testing"

	"github.com/cmrelay/cmrelay/internal/yang/path"
)

func TestAlternateIDsHaveOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"/S=W/M=7": "/S=W/M=7", "S=W/M=7/": "/S=W/M=7", "S=W, M=7": "/S=W/M=7", `/m:S[@id='W']/M[id="7"]`: "/S=W/M=7",
		"/S[id='a/b c']": "/S=a%2Fb%20c", "/S=a%2fb c": "/S=a%2Fb%20c", "M=1,2": "/M=1,2",
		"ch-1": "", "": "", "/": "", "@site=w": "", "/S[": "",
	} {
		if got := Parse(text).String(); got != want || Spelled(text) != (text == "/S=W/M=7") {
			t.Errorf("%q is spelled %q, want %q", text, got, want)
		}
	}
}

func TestPrefixesEndAtSteps(t *testing.T) {
	if got := slices.Collect(Prefixes(Parse("/S[id='a/b']/M=7").String())); !slices.Equal(got, []string{"", "/S=a%2Fb", "/S=a%2Fb/M=7"}) {
		t.Errorf("got %q", got)
	}
}

func TestWhatASelectorTakes(t *testing.T) {
	device := Parse("/S=W/M=7")
	for text, want := range map[string]struct {
		region          string
		covers, reaches bool
	}{
		"/S=W": {"/S=W", true, true}, "/S[id=*]/M=7": {"", true, true}, "//M": {"", true, true}, "/S=W/*/Fn=1": {"/S=W", false, true},
		"/S=W/M=8": {"/S=W/M=8", false, false}, "/S=W/M[contains(id,'7')]": {"/S=W", true, true},
	} {
		s := ParseSelectors(text, true)[0]
		if s.Region().String() != want.region || s.Covers(device) != want.covers || s.Reaches(device) != want.reaches {
			t.Errorf("%s has the region %q, covers: %t, reaches: %t; want %v", text, s.Region(), s.Covers(device), s.Reaches(device), want)
		}
	}
}

func TestOnlyTheDevicesDataMeetsACondition(t *testing.T) {
	device := Parse("/S=W/M=7")
	for filter, want := range map[string]string{
		"/S=W/M/Fn[a>1]": "/Fn[a>1]", "/S=W/M[a>1]/Fn": "/M[a>1]/Fn", "/S=E/M[a>1]/Fn": "", "/S[a>1]/M/Fn": "", "//S[a>1]/M": "//S[a>1]/M",
	} {
		paths, _ := path.ParseFilter(filter)
		got := device.Conditional(paths[0])
		for _, rest := range device.Rest(paths[0]) {
			got = append(got, rest.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s leaves %q, want %s", filter, got, want)
		}
	}
	if selectors := ParseSelectors("/S[id>1]/M", false); selectors != nil {
		t.Errorf("a region with a condition is %v", selectors)
	}
}
