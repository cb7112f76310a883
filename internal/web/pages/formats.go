package pages

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// shownBytes bounds a value or a tree on a page.
const shownBytes = 64 << 10

// formats are the templates' functions.
func formats() template.FuncMap {
	numbers := message.NewPrinter(language.English)
	return template.FuncMap{
		"count": func(n any) string { return numbers.Sprint(n) },
		"round": func(n float64) string { return numbers.Sprint(int64(math.Round(n))) },
		"delay": func(seconds float64) string {
			if seconds < 10 {
				return numbers.Sprintf("%.0f ms", seconds*1000)
			}
			return (time.Duration(seconds) * time.Second).String()
		},
		"ago":      func(t time.Time) string { return time.Since(t).Round(time.Second).String() + " ago" },
		"clock":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"brief":    brief,
		"text":     printable,
		"indented": indented,
		"segment":  url.PathEscape,
		"plus":     func(a, b int) int { return a + b },
		"first":    func(n int, items []string) some { return some{items[:min(n, len(items))], max(0, len(items)-n)} },
		"devices":  devicesLink,
		"step":     func(step string) string { return brief(unescaped(step)) },
	}
}

// some is the start of a list, and the number of items left out.
type some struct {
	Items []string
	More  int
}

func brief(text string) string {
	if short := fmt.Sprintf("%.300s", text); len(short) < len(text) {
		text = short + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// unescaped gives a part of an FDN as a person writes it.
func unescaped(spelled string) string {
	if plain, err := url.PathUnescape(spelled); err == nil {
		return plain
	}
	return spelled
}

// excerpt is the start of some bytes.
type excerpt struct {
	Text         string
	Cut, Escaped bool
}

// printable writes bytes that are not text with Go's escapes.
func printable(data []byte) excerpt {
	shown := excerpt{Text: string(data[:min(shownBytes, len(data))]), Cut: len(data) > shownBytes}
	if shown.Escaped = !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0; shown.Escaped {
		shown.Text = strconv.Quote(shown.Text)
	}
	shown.Text = strings.ToValidUTF8(shown.Text, "") // The cut may be inside a character.
	return shown
}

func indented(value []byte) excerpt {
	var text bytes.Buffer
	if json.Indent(&text, value, "", "  ") != nil {
		return printable(value)
	}
	return printable(text.Bytes())
}
