// Package ncmp reads the inventory, schemas and devices' data from NCMP's REST API, and works out what cmrelay lacks of
// them. It knows no Kafka.
package ncmp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// maxSilence is long, because NCMP builds a whole search result before it sends the first byte.
	maxSilence = 5 * time.Minute
	// maxAnswerTime ends an answer that trickles in.
	maxAnswerTime = 30 * time.Minute
	maxRedirects  = 5
	maxErrorBytes = 64 << 10
	// maxReasonLength is in characters.
	maxReasonLength = 300
)

// ErrNoToken is for a token that could not be had, so that NCMP was not asked.
var ErrNoToken = errors.New("there is no token for NCMP")

// LoginError is for a login that is wrong, missing, or not allowed to read. It holds what to do about that.
type LoginError string

func (e LoginError) Error() string { return "the login was refused: " + string(e) }

// Client asks one NCMP. Its errors hold no secret of the login, and no text of an answer but a plugin's reason.
type Client struct {
	// Token gives a Bearer token, which is sent in place of the user and password. It may be nil.
	Token func(context.Context) (string, error)
	// Private has Search bring private properties, which only the plugins need.
	Private bool

	base, username string
	password       func() string
	http           *http.Client
	silence, whole time.Duration
}

// NewClient takes the URL below which NCMP has /ncmp and /ncmpInventory. Without a user name, it doesn't log in.
// The password is asked for at each request, so that it can change.
func NewClient(base, username string, password func() string) *Client {
	// Go keeps two idle connections to a host, so most of many reads at once would begin with a handshake.
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	return &Client{
		base: strings.TrimRight(base, "/"), username: username, password: password,
		http: &http.Client{Transport: transport, CheckRedirect: staysHere}, silence: maxSilence, whole: maxAnswerTime,
	}
}

// staysHere also counts another port or scheme as another host, so that the password goes nowhere else.
func staysHere(next *http.Request, earlier []*http.Request) error {
	if first := earlier[0].URL; next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Host, first.Host) {
		return fmt.Errorf("a redirect to %.100q is not followed: if NCMP is there, correct --ncmp-url", next.URL.Scheme+"://"+next.URL.Host)
	}
	if len(earlier) > maxRedirects {
		return errors.New("there are too many redirects")
	}
	return nil
}

// statusError is an answer other than 200.
type statusError struct {
	code int
	// details is set if the answer is NCMP's own 404, and not a proxy's. It is never shown.
	details string
	// plugin is what the device's plugin has answered NCMP, if that is the cause.
	plugin string
}

func (e statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprint("the answer is ", e.code, " ", http.StatusText(e.code)))
	if e.plugin != "" {
		text += ", and the plugin's is " + e.plugin
	}
	return text
}

func (c *Client) refusal(answer *http.Response) error {
	if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
		return c.loginError(answer)
	}
	var body struct {
		Status, Details string
		Plugin          struct {
			Code int    `json:"http-code"`
			Body string `json:"body"`
		} `json:"dmi-response"`
	}
	if json.NewDecoder(io.LimitReader(answer.Body, maxErrorBytes)).Decode(&body) != nil || body.Status != "404 NOT_FOUND" {
		body.Details = ""
	}
	refused := statusError{code: answer.StatusCode, details: body.Details}
	if body.Plugin.Code != 0 {
		refused.plugin = strings.TrimSuffix(fmt.Sprintf("%d: %s", body.Plugin.Code, reasonIn(body.Plugin.Body)), ": ")
	}
	return refused
}

func (c *Client) loginError(answer *http.Response) LoginError {
	wantsToken := slices.ContainsFunc(answer.Header.Values("WWW-Authenticate"), func(challenge string) bool {
		return strings.HasPrefix(strings.ToLower(challenge), "bearer")
	})
	switch {
	case c.Token != nil:
		return "NCMP doesn't take the token of --ncmp-token-file or --ncmp-oauth-token-url: check its issuer, and that it has not expired"
	case wantsToken:
		return "NCMP takes only a Bearer token: give --ncmp-token-file, or --ncmp-oauth-token-url with the client's id and secret as the user and password"
	}
	return "correct --ncmp-username and CMRELAY_NCMP_PASSWORD"
}

// reasonIn gives the message in a plugin's answer, or else its text, as one short line. NCMP quotes the answer once more.
func reasonIn(body string) string {
	var unquoted string
	if json.Unmarshal([]byte(body), &unquoted) == nil {
		body = unquoted
	}
	var answer struct{ Message, Details string }
	if json.Unmarshal([]byte(body), &answer) == nil && answer.Message != "" {
		body = strings.TrimSuffix(answer.Message+": "+answer.Details, ": ")
	}
	words := strings.FieldsFunc(body, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", maxReasonLength, strings.Join(words, " "))
}

func (c *Client) logIn(request *http.Request) error {
	if c.Token != nil {
		token, err := c.Token(request.Context())
		if err != nil {
			return fmt.Errorf("%w: %w", ErrNoToken, err)
		}
		request.Header.Set("Authorization", "Bearer "+token)
	} else if c.username != "" {
		request.SetBasicAuth(c.username, c.password())
	}
	return nil
}

// ask hands read the body of an answer of at most limit bytes. With a query, it is a POST.
func (c *Client) ask(ctx context.Context, route, query string, limit int64, read func(io.Reader) error) (err error) {
	method := http.MethodGet
	if query != "" {
		method = http.MethodPost
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.whole, fmt.Errorf("the answer takes more than %v", c.whole))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer func() {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // Its own text has the URL, which a redirect may have chosen.
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			err = fmt.Errorf("%s %.200s: %w", method, route, err)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, method, c.base+route, strings.NewReader(query))
	if err != nil {
		return err
	}
	if request.Header.Set("Accept", "application/json"); query != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	if err := c.logIn(request); err != nil {
		return err
	}
	silence := time.AfterFunc(c.silence, func() { stop(fmt.Errorf("NCMP has sent nothing for %v", c.silence)) })
	defer silence.Stop()
	answer, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return c.refusal(answer)
	}
	if answer.ContentLength <= limit {
		err = read(watched{http.MaxBytesReader(nil, answer.Body, limit), silence, c.silence})
	}
	if _, past := errors.AsType[*http.MaxBytesError](err); past || answer.ContentLength > limit {
		return fmt.Errorf("%w: the limit is %d MiB", errTooLarge, limit>>20)
	}
	return err
}

var errTooLarge = errors.New("the answer is too large")

// watched runs the timer only during reads, so that a slow reader isn't taken for a silent NCMP.
type watched struct {
	body     io.Reader
	timer    *time.Timer
	patience time.Duration
}

func (w watched) Read(into []byte) (int, error) {
	w.timer.Reset(w.patience)
	defer w.timer.Stop()
	return w.body.Read(into)
}

func get[T any](ctx context.Context, c *Client, route string, limit int64) (T, error) {
	return search[T](ctx, c, route, "", limit)
}

func search[T any](ctx context.Context, c *Client, route, query string, limit int64) (value T, err error) {
	err = c.ask(ctx, route, query, limit, func(body io.Reader) error {
		text, err := io.ReadAll(body)
		if err == nil && json.Unmarshal(text, &value) != nil {
			return errors.New("the answer is cut short, or is not NCMP's JSON")
		}
		return err
	})
	return value, err
}
