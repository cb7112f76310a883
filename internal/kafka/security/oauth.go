package security

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	tokenTimeout = 10 * time.Second
	// longestReuse bounds the time for which a token that the brokers no longer take is tried.
	longestReuse = 5 * time.Minute
	// shortestReuse keeps a failing endpoint from being asked once for each connection.
	shortestReuse = time.Second
	// assumedLifetime is for a token that comes without expires_in.
	assumedLifetime = time.Minute
)

// OAuth says where a login gets its tokens, by the client credentials grant of RFC 6749.
type OAuth struct {
	TokenURL, Scope, Audience string
	// Extensions are sent to the broker with the token, each as NAME=VALUE.
	Extensions []string
	// CA holds the authorities of the token endpoint. Without it, the system's are trusted.
	CA Store
}

// TokenError is a failure of the token endpoint. It is text alone, so that its cause isn't taken for a broker's fault.
type TokenError string

func (e TokenError) Error() string { return string(e) }

// extension follows RFC 7628, section 3.1.
var extension = regexp.MustCompile(`^([A-Za-z]+)=([ -~]+)$`)

func (f *Files) oauth(cfg OAuth, clientID string, secret func() string) (sasl.Mechanism, error) {
	token, err := f.Tokens(cfg, clientID, secret, "--sasl")
	if err != nil {
		return nil, err
	}
	extensions := map[string]string{}
	for i, text := range cfg.Extensions {
		parts := extension.FindStringSubmatch(text)
		if parts == nil || parts[1] == "auth" {
			return nil, fmt.Errorf("--sasl-oauth-extension number %d is not valid: use NAME=VALUE, with a name of letters other than auth", i+1)
		}
		extensions[parts[1]] = parts[2]
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		present, err := token(ctx)
		return oauth.Auth{Token: present, Extensions: extensions}, err
	}), nil
}

// Tokens returns a function that gives a token from the endpoint. Errors name the flags that start with prefix.
func (f *Files) Tokens(cfg OAuth, clientID string, secret func() string, prefix string) (func(context.Context) (string, error), error) {
	// The errors don't quote the URL, which may have a password in it.
	switch endpoint, err := url.Parse(cfg.TokenURL); {
	case err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "":
		return nil, fmt.Errorf("OAuth needs %s-oauth-token-url, as a URL that starts with https:// or http://", prefix)
	case endpoint.User != nil:
		return nil, fmt.Errorf("%s-oauth-token-url has a login in it: use %[1]s-username and %[1]s-password-file", prefix)
	}
	trust, err := f.TLS(cfg.CA, Store{}, Store{}, prefix+"-oauth")
	if err != nil {
		return nil, err
	}
	return (&tokens{cfg: cfg, clientID: clientID, secret: secret, tls: trust}).get, nil
}

// bearerToken follows RFC 6750, section 2.1.
var bearerToken = regexp.MustCompile(`^[A-Za-z0-9._~+/-]+=*$`)

// TokenFile returns a function that gives the token which a file holds at present.
func (f *Files) TokenFile(file string) (func(context.Context) (string, error), error) {
	present, err := follow(f, func(files contents) (string, error) {
		token := strings.TrimSpace(string(decoded(files[file])))
		if !bearerToken.MatchString(token) {
			return "", fmt.Errorf("%s must hold a Bearer token, and nothing else", file)
		}
		return token, nil
	}, file)
	if err != nil {
		return nil, err
	}
	return func(context.Context) (string, error) { return present(), nil }, nil
}

// tokens shares one token among all connections. It is renewed from the middle of its life, and logins don't wait for
// that, so a short outage of the endpoint does no harm. oauth2's own cache would wait until the token's last seconds.
type tokens struct {
	cfg      OAuth
	clientID string
	secret   func() string
	tls      func() *tls.Config

	mu              sync.Mutex
	token           string
	renewal, expiry time.Time
	err             error         // of the last request
	asking          chan struct{} // closed when the open request ends, and nil without one
}

func (t *tokens) get(ctx context.Context) (string, error) {
	t.mu.Lock()
	if t.asking == nil && time.Now().After(t.renewal) {
		t.asking = make(chan struct{})
		go t.renew(context.WithoutCancel(ctx))
	}
	token, usable, asking := t.token, time.Now().Before(t.expiry), t.asking
	t.mu.Unlock()
	if usable {
		return token, nil
	}
	if asking != nil {
		select {
		case <-asking:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.token, t.err
}

func (t *tokens) renew(ctx context.Context) {
	token, err := t.request(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	now, reuse := time.Now(), time.Duration(0)
	if t.err = err; err == nil {
		if t.token, t.expiry = token.AccessToken, token.Expiry; t.expiry.IsZero() {
			t.expiry = now.Add(assumedLifetime)
		}
		// The broker counts in whole seconds and from an earlier moment, so the last tenth is not relied on.
		lifetime := t.expiry.Sub(now)
		t.expiry, reuse = t.expiry.Add(-lifetime/10), min(lifetime/2, longestReuse)
	}
	t.renewal = now.Add(max(reuse, shortestReuse))
	close(t.asking)
	t.asking = nil
}

func (t *tokens) request(ctx context.Context) (*oauth2.Token, error) {
	grant := clientcredentials.Config{ClientID: t.clientID, ClientSecret: t.secret(), TokenURL: t.cfg.TokenURL, Scopes: strings.Fields(t.cfg.Scope)}
	if t.cfg.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {t.cfg.Audience}}
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: t.tls(), DisableKeepAlives: true},
		// A redirect would take the secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
	if err == nil {
		return token, nil
	}
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its own text has the answer, which may repeat the secret.
		err = fmt.Errorf("the answer is %d %s", refusal.Response.StatusCode, http.StatusText(refusal.Response.StatusCode))
		if errorCode.MatchString(refusal.ErrorCode) {
			err = fmt.Errorf("%w, %s", err, refusal.ErrorCode)
		}
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	endpoint, _, _ := strings.Cut(t.cfg.TokenURL, "?")
	return nil, TokenError(fmt.Sprintf("the token endpoint %s gives no token: %v", endpoint, err))
}

// errorCode matches the codes of RFC 6749, such as invalid_client.
var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)
