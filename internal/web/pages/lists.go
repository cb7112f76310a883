package pages

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	pageSize = 25
	// stepsBack is how many earlier pages of a window its address remembers.
	stepsBack = 20
)

// paging is one page's place in a list. Previous and Next are links, or empty.
type paging struct {
	Found, Page, Pages int
	Previous, Next     string
}

// pageOf gives the page of a list that the visit asks for, or else the nearest one.
func pageOf[T any](v *visit, all []T, size int) ([]T, paging) { return pageBy(v, "page", all, size) }

// pageBy is pageOf for a second list on a page, which needs a parameter of its own.
func pageBy[T any](v *visit, parameter string, all []T, size int) ([]T, paging) {
	p := paging{Found: len(all), Pages: max(1, (len(all)+size-1)/size)}
	asked, _ := strconv.Atoi(v.field(parameter))
	if p.Page = min(max(asked, 1), p.Pages); p.Page > 1 {
		p.Previous = v.link(parameter, strconv.Itoa(p.Page-1))
	}
	if p.Page < p.Pages {
		p.Next = v.link(parameter, strconv.Itoa(p.Page+1))
	}
	return all[(p.Page-1)*size : min(p.Page*size, len(all))], p
}

// link is the visit's address with one parameter changed.
func (v *visit) link(name string, values ...string) string {
	query := v.request.URL.Query()
	if query[name] = values; len(values) == 0 || values[0] == "" {
		query.Del(name)
	}
	return (&url.URL{Path: v.request.URL.Path, RawQuery: query.Encode()}).String()
}

// window keeps the first names after a given one, in natural order, and counts how often each is added.
// It pages through a list that is too long to sort for each visit.
type window struct {
	after  string
	names  []string // one more than a page, if there are more
	counts map[string]*int
}

func newWindow(after string) *window { return &window{after: after, counts: map[string]*int{}} }

func (w *window) add(name string) {
	if len(w.names) > pageSize && natural(name, w.names[pageSize]) > 0 {
		return
	}
	if count := w.counts[name]; count != nil {
		*count++
		return
	}
	if natural(name, w.after) <= 0 {
		return
	}
	i, _ := slices.BinarySearchFunc(w.names, name, natural)
	if w.names, w.counts[name] = slices.Insert(w.names, i, name), new(1); len(w.names) > pageSize+1 {
		delete(w.counts, w.names[pageSize+1])
		w.names = w.names[:pageSize+1]
	}
}

// steps has the links of a page that starts at some item, or empty ones.
type steps struct{ First, Previous, Next string }

// steps takes the parameter that says where a page starts, and that value for the next page, if there is one. Such a list
// can't be read backwards, so the parameter's further values are the way back.
func (v *visit) steps(parameter, next, anchor string) (links steps) {
	way := v.request.URL.Query()[parameter]
	if len(way) == 0 {
		way = []string{""}
	}
	if way[0] != "" {
		links.First = v.link(parameter) + anchor
	}
	if len(way) > 1 {
		links.Previous = v.link(parameter, way[1:]...) + anchor
	}
	if next != "" {
		links.Next = v.link(parameter, slices.Concat([]string{next}, way[:min(len(way), stepsBack)])...) + anchor
	}
	return links
}

// page takes the name of the parameter that holds w.after.
func (w *window) page(v *visit, parameter string) (names []string, links steps) {
	var next string
	if len(w.names) > pageSize {
		next = w.names[pageSize-1]
	}
	return w.names[:min(pageSize, len(w.names))], v.steps(parameter, next, "")
}

// natural compares texts so that C-2 comes before C-10.
func natural(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	moreA, moreB := digits(a[i:]), digits(b[i:])
	if inNumber := i > 0 && digits(a[i-1:i]) > 0 || moreA > 0 && moreB > 0; inNumber && moreA != moreB {
		return cmp.Compare(moreA, moreB)
	}
	return strings.Compare(a[i:], b[i:])
}

func digits(text string) (n int) {
	for n < len(text) && text[n]-'0' < 10 {
		n++
	}
	return n
}
