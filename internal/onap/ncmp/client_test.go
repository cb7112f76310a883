package ncmp

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cmrelay/cmrelay/codecs/versioned/golden"
	"github.com/cmrelay/cmrelay/internal/onap/inventory"
	"github.com/cmrelay/cmrelay/internal/onap/ncmp/ncmptest"
)

func start(t *testing.T) (*ncmptest.Server, *Client) {
	t.Parallel()
	server := ncmptest.Start(t)
	return server, NewClient(server.URL+"/", ncmptest.Username, fixed(ncmptest.Password))
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), ncmptest.Password) {
		t.Errorf("the error is %v, and should have %q and no secret", err, part)
	}
}

func TestTheCapturedAnswersAreRead(t *testing.T) {
	server, client := start(t)
	if err := client.Probe(t.Context()); err != nil {
		t.Error(err)
	}
	if handles, err := client.HandlesOf(t.Context(), ncmptest.Plugin); err != nil || !slices.Equal(handles, []string{"ch-2", "ch-3", "ch-1"}) {
		t.Error(handles, err)
	}
	if set, err := client.Modules(t.Context(), "ch-1"); err != nil || len(set) != 1 || set[0].Name != "lab-ran" || !strings.HasPrefix(set[0].Text, "module lab-ran") {
		t.Error(set, err)
	}
	want := server.Captured(ncmptest.Data("ch-1"))
	server.On(ncmptest.Data("a%2Fb%20%3F"), ncmptest.OK(`{"ietf-restconf:data":`+want+`}`))
	for _, handle := range []string{"ch-1", "a/b ?"} {
		if data, err := client.Data(t.Context(), handle); err != nil || string(data) != want {
			t.Errorf("%s has %s, %v", handle, data, err)
		}
	}
}

func TestABadAnswerIsAnErrorThatQuotesNothing(t *testing.T) {
	const begun = `[{"cmHandle":"a","cmHandleProperties":{"key":"secret"}},`
	trickle := func(w http.ResponseWriter, r *http.Request) {
		for ; r.Context().Err() == nil; time.Sleep(time.Millisecond) {
			_, _ = w.Write([]byte(" "))
			_ = http.NewResponseController(w).Flush()
		}
	}
	for name, c := range map[string]struct {
		answer         http.HandlerFunc
		silence, whole time.Duration
		want           string
	}{
		"a failure":         {answer: ncmptest.Answer(500, `{"message":"secret","details":"secret"}`), want: "500 Internal Server Error"},
		"no right":          {answer: ncmptest.Answer(403, ""), want: "the login was refused"},
		"no content":        {answer: ncmptest.Answer(204, ""), want: "204"},
		"a page":            {answer: ncmptest.OK("<html>secret"), want: "/ncmp"},
		"an early end":      {answer: ncmptest.OK(begun), want: "cut short"},
		"a lost connection": {answer: ncmptest.CutAfter(begun), want: "/ncmp"},
		"a cut at the end":  {answer: ncmptest.CutAfter("[]"), want: "/ncmp"},
		"no headers":        {answer: ncmptest.StallAfter(""), silence: 50 * time.Millisecond, want: "sent nothing for 50ms"},
		"a stall":           {answer: ncmptest.StallAfter(begun), silence: 50 * time.Millisecond, want: "sent nothing for 50ms"},
		"a trickle":         {answer: trickle, whole: 100 * time.Millisecond, want: "takes more than 100ms"},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := start(t)
			if c.silence > 0 {
				client.silence = c.silence
			} else if c.whole > 0 {
				client.whole = c.whole
			}
			server.On(ncmptest.Search, c.answer)
			server.On(ncmptest.Data("ch-1"), c.answer)
			wantError(t, client.Search(t.Context(), func(inventory.Found) error { return nil }), c.want)
			_, err := client.Data(t.Context(), "ch-1")
			wantError(t, err, c.want)
		})
	}
}

func TestAFailedReadKeepsThePluginsReason(t *testing.T) {
	server, client := start(t)
	_, err := client.Data(t.Context(), "ch-04")
	wantError(t, err, "502 Bad Gateway, and the plugin's is 503: device unreachable: NETCONF session down")
	server.On(ncmptest.Data("ch-1"), ncmptest.Answer(502, `{"dmi-response":{"http-code":500,"body":"a\n\u001b[2J`+strings.Repeat("x", 9000)+`"}}`))
	_, err = client.Data(t.Context(), "ch-1")
	if wantError(t, err, "500: a [2Jxx"); len(err.Error()) > 500 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func TestAnEndlessAnswerIsRefused(t *testing.T) {
	server, client := start(t)
	server.On(ncmptest.Device("ch-1"), func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write([]byte(strings.Repeat(" ", 1<<16)))
		}
	})
	_, err := client.Device(t.Context(), "ch-1")
	wantError(t, err, "the limit is 4 MiB")
}

func TestAnAnswerIsTakenUpToItsLimit(t *testing.T) {
	server, client := start(t)
	server.On(ncmptest.Device("ch-1"), ncmptest.OK(`{"cmHandle":"ch-1"`+strings.Repeat(" ", maxDeviceBytes-len(`{"cmHandle":"ch-1"}`))+"}"))
	if _, err := client.Device(t.Context(), "ch-1"); err != nil {
		t.Error(err)
	}
	// Its length is enough to refuse it.
	server.On(ncmptest.Device("ch-2"), func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "4194305") })
	_, err := client.Device(t.Context(), "ch-2")
	wantError(t, err, "the limit is 4 MiB")
}

func TestARedirectIsFollowedOnlyToTheSameHost(t *testing.T) {
	server, client := start(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was asked") }))
	defer other.Close()
	for handle, to := range map[string]string{"near": "/ncmp/v1/ch/ch-1", "far": other.URL + "/?token=secret", "round": "/ncmp/v1/ch/round"} {
		server.On(ncmptest.Device(handle), http.RedirectHandler(to, http.StatusTemporaryRedirect).ServeHTTP)
	}
	if found, err := client.Device(t.Context(), "near"); err != nil || found.Handle != "ch-1" {
		t.Error(found, err)
	}
	_, err := client.Device(t.Context(), "far")
	wantError(t, err, "is not followed")
	_, err = client.Device(t.Context(), "round")
	wantError(t, err, "too many redirects")
}

func TestTheProbeTellsAWrongLoginFromAWrongURL(t *testing.T) {
	server, _ := start(t)
	if err := NewClient(server.URL, ncmptest.Username, fixed("secret")).Probe(t.Context()); !errors.As(err, new(LoginError)) {
		t.Error(err)
	}
	wantError(t, NewClient(server.URL+"/cps", ncmptest.Username, fixed(ncmptest.Password)).Probe(t.Context()), "404")
}

func TestStoredReport(t *testing.T) {
	at := time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC)
	report := Report{LastWhole: at, Devices: 3, LastTry: at.Add(time.Hour), Failure: "the answer is 503 Service Unavailable"}
	golden.Check(t, "report.v1.json", report)
	golden.Check(t, "report-follows.v1.json", Report{LastTry: at, Follows: 7})
	if next := report.After(0, errors.New("down")); next.LastWhole != at || next.Devices != 3 || next.Failure != "down" {
		t.Errorf("a failure leaves %+v", next)
	}
}

func fixed(password string) func() string { return func() string { return password } }
