package settings

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/cmrelay/cmrelay/internal/kafka/security"
)

// NCMP says where NCMP's REST API is. Without a URL, nothing is read from it.
type NCMP struct {
	URL string
	Login
	// Token gives a Bearer token, which is sent in place of the login. It is nil without one.
	Token        func(context.Context) (string, error)
	SyncInterval time.Duration
	// Loads is how many devices a replica reads at once. VerifyInterval is how often it reads each again, or 0.
	Loads          int
	VerifyInterval time.Duration

	tokenFile string
	oauth     security.OAuth
}

func (s *Settings) ncmp() []Setting {
	return []Setting{
		{Name: "ncmp-url", set: text(&s.NCMP.URL),
			Usage: "`URL` of NCMP, from which to read the inventory, schemas and devices' data"},
		{Name: "ncmp-username", set: text(&s.NCMP.Username),
			Usage: "User `NAME` for NCMP"},
		passwordFile("ncmp-password", &s.ncmpPassword, "that user's password"),
		{Name: "ncmp-password", NoFlag: true, secret: true, set: text(&s.ncmpPassword.Text),
			Usage: "That user's password"},
		{Name: "ncmp-token-file", set: text(&s.NCMP.tokenFile),
			Usage: "`FILE` that holds a Bearer token for NCMP, in place of a user and password"},
		{Name: "ncmp-oauth-token-url", set: text(&s.NCMP.oauth.TokenURL),
			Usage: "`URL` of the token endpoint that gives Bearer tokens for NCMP. The user and password are then the client's id and secret"},
		{Name: "ncmp-oauth-scope", set: text(&s.NCMP.oauth.Scope),
			Usage: "`SCOPE` to ask that endpoint for; several are separated by spaces"},
		{Name: "ncmp-oauth-ca-file", set: text(&s.NCMP.oauth.CA.File),
			Usage: "PEM `FILE` of that endpoint's authorities, in place of the system's"},
		{Name: "ncmp-sync-interval", Default: "10m", set: durationUpTo(&s.NCMP.SyncInterval, 24),
			Usage: "`TIME` between reads of NCMP's inventory"},
		{Name: "ncmp-loads", Default: "4", set: integer(&s.NCMP.Loads, 1, 256),
			Usage: "`NUMBER` of devices that a replica reads through NCMP at once, to load, repair or verify them"},
		{Name: "verify-interval", set: intervalOrOff(&s.NCMP.VerifyInterval),
			Usage: "`TIME` in which each cached device is read again through NCMP, to find changes that it never reported. Without it, never"},
	}
}

// checkNCMP is not the URL's setter, whose error would quote a URL that may have a password in it.
func (s *Settings) checkNCMP() error {
	if s.NCMP.URL == "" && s.NCMP.VerifyInterval > 0 {
		return errors.New(s.effective("verify-interval").Source + " needs --ncmp-url, through which the devices are read")
	} else if s.NCMP.URL == "" {
		return nil
	}
	source := s.effective("ncmp-url").Source
	base, err := url.Parse(s.NCMP.URL)
	switch {
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || strings.ContainsAny(s.NCMP.URL, "?#"):
		return errors.New(source + " is not valid: use a URL such as http://cps-core:8080, without a query")
	case base.User != nil:
		return errors.New(source + " has a login in it: use --ncmp-username and CMRELAY_NCMP_PASSWORD")
	}
	if err := s.completeLogin("ncmp", &s.NCMP.Login, s.ncmpPassword); err != nil {
		return err
	}
	return s.completeNCMPToken()
}

func (s *Settings) completeNCMPToken() (err error) {
	switch n := &s.NCMP; {
	case n.tokenFile != "" && (n.Username != "" || n.oauth.TokenURL != ""):
		return errors.New("--ncmp-token-file is a whole login: leave out --ncmp-username and --ncmp-oauth-token-url")
	case n.tokenFile != "":
		if n.Token, err = s.Secrets.TokenFile(n.tokenFile); err != nil {
			return fmt.Errorf("--ncmp-token-file: %w", err)
		}
	case n.oauth.TokenURL != "" && n.Username == "":
		return errors.New("--ncmp-oauth-token-url needs the client's id in --ncmp-username, and its secret in --ncmp-password-file or CMRELAY_NCMP_PASSWORD")
	case n.oauth.TokenURL != "" || n.oauth.Scope != "":
		n.Token, err = s.Secrets.Tokens(n.oauth, n.Username, n.Password, "--ncmp")
	}
	return err
}
