package settings

import (
	"errors"
	"net/url"
	"strings"
	"time"
)

// NCMP says where NCMP's REST API is. Without a URL, nothing is read from it.
type NCMP struct {
	URL string
	Login
	SyncInterval time.Duration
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
		{Name: "ncmp-sync-interval", Default: "10m", set: durationUpTo(&s.NCMP.SyncInterval, 24),
			Usage: "`TIME` between reads of NCMP's inventory"},
	}
}

// checkNCMP is not the URL's setter, whose error would quote a URL that may have a password in it.
func (s *Settings) checkNCMP() error {
	if s.NCMP.URL == "" {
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
	return s.completeLogin("ncmp", &s.NCMP.Login, s.ncmpPassword)
}
