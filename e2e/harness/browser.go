package harness

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

// Browser is one tab of a headless Chromium that can reach nothing but loopback.
// A console error, a failed request or a request to anywhere but the replica fails the test.
type Browser struct {
	*rod.Page
	t      testing.TB
	origin string
	// Troubled is set by a test that has requests fail on purpose.
	Troubled atomic.Bool
}

// Browse opens a browser for a replica's pages.
func Browse(t testing.TB, r *Replica) *Browser {
	t.Helper()
	program := Tool(t, "chromium", "chromium-browser", "google-chrome")
	if status, _, _ := r.Get(Context(t), "/goka/libraries/d3.min.js"); status == http.StatusNotFound {
		Lacks(t, "the binary has no libraries for goka's pages: run make libraries")
	}
	chromium := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").Set("no-proxy-server").
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update")
	address, err := chromium.Launch()
	Check(t, err)
	t.Cleanup(func() { chromium.Kill(); chromium.Cleanup() })
	browser := rod.New().ControlURL(address).WithPanic(func(err any) { t.Fatal(err) })
	Check(t, browser.Connect())
	b := &Browser{Page: browser.MustPage().MustSetViewport(Desktop, 900, 1, false).Timeout(4 * Patience), t: t, origin: "http://" + r.Address}
	b.watch()
	return b
}

func (b *Browser) watch() {
	var mu sync.Mutex
	var faults []string
	note := func(bad bool, what ...any) {
		mu.Lock()
		defer mu.Unlock()
		if bad {
			faults = append(faults, fmt.Sprintln(what...))
		}
	}
	go b.EachEvent(
		func(e *proto.NetworkRequestWillBeSent) {
			to, err := url.Parse(e.Request.URL)
			note(err != nil || "http://"+to.Host != b.origin, "a request to", e.Request.URL)
		},
		func(e *proto.NetworkResponseReceived) {
			note(e.Response.Status >= http.StatusBadRequest && !b.Troubled.Load(), e.Response.URL, "answered", e.Response.Status)
		},
		func(e *proto.NetworkLoadingFailed) {
			note(!e.Canceled && !b.Troubled.Load(), "a request failed:", e.ErrorText)
		},
		func(e *proto.RuntimeExceptionThrown) {
			note(true, "an exception:", e.ExceptionDetails.Exception.Description)
		},
		func(e *proto.RuntimeConsoleAPICalled) {
			note(e.Type == proto.RuntimeConsoleAPICalledTypeError, "a console error")
		},
		func(e *proto.LogEntryAdded) { // Those of the network repeat the above.
			note(e.Entry.Level == proto.LogLogEntryLevelError && e.Entry.Source != proto.LogLogEntrySourceNetwork, e.Entry.Text)
		},
	)()
	b.t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		if len(faults) > 0 {
			b.t.Errorf("in the browser:\n%s", strings.Join(faults, ""))
		}
	})
}

// Open loads a page.
func (b *Browser) Open(path string) { b.MustNavigate(b.origin + path).MustWaitLoad() }

// SignIn loads a page with a login, which the browser then keeps.
func (b *Browser) SignIn(user, password, path string) {
	b.MustNavigate(strings.Replace(b.origin, "//", "//"+url.UserPassword(user, password).String()+"@", 1) + path).MustWaitLoad()
}

// Follow presses Enter on the first link or button under a selector whose text matches a pattern, and waits for the next page.
func (b *Browser) Follow(selector, pattern string) {
	b.press(b.MustElementR(selector+" :is(a, button)", pattern))
}

func (b *Browser) press(control *rod.Element) {
	if !control.MustEval(`() => { this.focus(); return this === document.activeElement && this.tabIndex >= 0 }`).Bool() {
		b.t.Fatalf("the keyboard can't reach %s", control.MustHTML())
	}
	loaded := b.WaitNavigation(proto.PageLifecycleEventNameLoad)
	b.Keyboard.MustType(input.Enter)
	loaded()
}

// Resize sets the window's width.
func (b *Browser) Resize(width int) { b.MustSetViewport(width, 900, 1, false) }

// Await waits until an element's text, with white space folded, matches a pattern. It returns that text.
func (b *Browser) Await(selector, pattern string) (text string) {
	b.t.Helper()
	Eventually(b.t, func() error {
		found, err := b.Eval(`s => document.querySelector(s)?.innerText ?? ""`, selector)
		if err != nil {
			return err
		}
		if text = strings.Join(strings.Fields(found.Value.Str()), " "); !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("%s shows %.1000q, want %s", selector, text, pattern)
		}
		return nil
	})
	return text
}

// Submit fills a form from selectors and values in turn, presses its button, and waits for the next page.
func (b *Browser) Submit(form string, fields ...string) {
	for i := 0; i < len(fields); i += 2 {
		b.MustElement(form+" "+fields[i]).MustEval(`text => this.value = text`, fields[i+1])
	}
	b.press(b.MustElement(form + " button:not(.dropdown-toggle)"))
}

// The widths of the screens that the pages are made for.
const (
	Desktop = 1280
	Phone   = 390
)

// Shoot saves the whole page, at both widths, in the folder that E2E_SCREENSHOTS names, if any.
func (b *Browser) Shoot(name string) {
	if dir := os.Getenv("E2E_SCREENSHOTS"); dir != "" {
		for _, width := range []int{Phone, Desktop} {
			b.Resize(width)
			b.MustScreenshotFullPage(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)))
		}
	}
}
