package harness

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

// Browser is one tab of a headless Chromium that can reach nothing but loopback.
// A console error, a failed request or a request to anywhere but the replica fails the test.
type Browser struct {
	*rod.Page
	t      testing.TB
	origin string
}

// Browse opens a browser for a replica's pages.
func Browse(t testing.TB, r *Replica) *Browser {
	t.Helper()
	program := Tool(t, "chromium", "chromium-browser", "google-chrome")
	if status, _, _ := r.Get(Context(t), "/goka/libraries/d3.min.js"); status != http.StatusOK {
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
	b := &Browser{Page: browser.MustPage().MustSetViewport(1280, 900, 1, false).Timeout(2 * Patience), t: t, origin: "http://" + r.Address}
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
			note(!strings.HasPrefix(e.Request.URL, b.origin+"/"), "a request to", e.Request.URL)
		},
		func(e *proto.NetworkResponseReceived) {
			note(e.Response.Status >= http.StatusBadRequest, e.Response.URL, "answered", e.Response.Status)
		},
		func(e *proto.NetworkLoadingFailed) { note(!e.Canceled, "a request failed:", e.ErrorText) },
		func(e *proto.RuntimeExceptionThrown) {
			note(true, "an exception:", e.ExceptionDetails.Exception.Description)
		},
		func(e *proto.RuntimeConsoleAPICalled) {
			note(e.Type == proto.RuntimeConsoleAPICalledTypeError, "a console error")
		},
		func(e *proto.LogEntryAdded) { note(e.Entry.Level == proto.LogLogEntryLevelError, e.Entry.Text) },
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

// Await waits until an element's text, with white space folded, matches a pattern. It returns that text.
func (b *Browser) Await(selector, pattern string) (text string) {
	b.t.Helper()
	Eventually(b.t, func() error {
		// In one step, as the page replaces its live parts.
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

// Submit fills a form from selectors and values in turn, sends it, and waits for the next page.
func (b *Browser) Submit(form string, fields ...string) {
	for i := 0; i < len(fields); i += 2 {
		b.MustElement(form + " " + fields[i]).MustSelectAllText().MustInput(fields[i+1])
	}
	loaded := b.WaitNavigation(proto.PageLifecycleEventNameLoad)
	b.MustEval(`form => document.querySelector(form).requestSubmit()`, form)
	loaded()
}

// Shoot saves the whole page in the folder that E2E_SCREENSHOTS names, if any.
func (b *Browser) Shoot(name string) {
	if dir := os.Getenv("E2E_SCREENSHOTS"); dir != "" {
		b.MustScreenshotFullPage(filepath.Join(dir, name+".png"))
	}
}
