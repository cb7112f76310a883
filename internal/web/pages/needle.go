package pages

import (
	"strings"
	"unicode/utf8"
)

// needle is a text to look for, in any case, in many others of one kind. Those are much alike, so the first of them
// shows which of its bytes is rare. Looking for one byte is far quicker than stepping through a text.
type needle struct {
	text string
	// rare has that byte in both cases, and place is where the needle has it.
	rare  []byte
	place int
}

func (n *needle) in(text string) bool {
	if n.text == "" || len(text) < len(n.text) {
		return n.text == ""
	}
	if n.rare == nil {
		n.pickRare(strings.ToLower(text))
	}
	if len(n.rare) == 0 {
		return strings.Contains(strings.ToLower(text), strings.ToLower(n.text))
	}
	places := text[n.place:][:len(text)-len(n.text)+1]
	for _, b := range n.rare {
		for start := 0; ; start++ {
			skipped := strings.IndexByte(places[start:], b)
			if skipped < 0 {
				break
			}
			if start += skipped; strings.EqualFold(text[start:][:len(n.text)], n.text) {
				return true
			}
		}
	}
	return false
}

// pickRare finds none in a needle without ASCII, since the cases of other letters differ in more than one bit.
func (n *needle) pickRare(sample string) {
	n.rare = []byte{}
	least := len(sample)
	for place, b := range []byte(n.text) {
		cases := []byte{b}
		if lower := b | 0x20; 'a' <= lower && lower <= 'z' {
			cases = []byte{lower, lower &^ 0x20}
		}
		if count := strings.Count(sample, string(cases[:1])); b < utf8.RuneSelf && count <= least {
			n.rare, n.place, least = cases, place, count
		}
	}
}
