package settings

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cmrelay/cmrelay/internal/kafka/security"
)

// passwordFile is the row of the file that stands in for the password of this name.
func passwordFile(name string, into *security.Password, what string) Setting {
	return Setting{Name: name + "-file", set: text(&into.File),
		Usage: "`FILE` that holds " + what + ". It overrides " + Setting{Name: name}.Variable()}
}

func (s *Settings) oauth() []Setting {
	oauth := &s.sasl.OAuth
	off := func() bool { return !s.sasl.UsesOAuth() }
	return []Setting{
		{Name: "sasl-oauth-token-url", set: text(&oauth.TokenURL),
			Usage: "`URL` of the token endpoint, for OAUTHBEARER",
			onap:  unless(off, s.oauthProperty("token.endpoint.url", s.jaasOption("oauth.token.endpoint.uri")))},
		{Name: "sasl-oauth-scope", set: text(&oauth.Scope),
			Usage: "`SCOPE` to ask the token endpoint for; several are separated by spaces",
			onap:  unless(off, s.oauthProperty("scope", s.jaasOption("scope", "oauth.scope")))},
		{Name: "sasl-oauth-audience", set: text(&oauth.Audience),
			Usage: "`AUDIENCE` to ask the token endpoint for",
			onap:  unless(off, s.jaasOption("oauth.audience"))},
		{Name: "sasl-oauth-extension", Separator: " ",
			set:   parsed(&oauth.Extensions, func(text string) ([]string, error) { return strings.Fields(text), nil }),
			Usage: "A SASL extension to send with the token, as `NAME=VALUE`",
			onap:  unless(off, s.jaas(extensionsIn))},
		{Name: "sasl-oauth-ca-file", set: text(&oauth.CA.File),
			Usage: "PEM or PKCS12 `FILE` of the token endpoint's authorities, in place of the system's",
			onap:  unless(off, s.jaasOption("ssl.truststore.location", "oauth.ssl.truststore.location"))},
		passwordFile("sasl-oauth-ca-password", &oauth.CA.Password, "the password of that file, if it is PKCS12"),
		{Name: "sasl-oauth-ca-password", NoFlag: true, secret: true, set: text(&oauth.CA.Password.Text),
			Usage: "Password of that file, if it is PKCS12",
			onap:  unless(off, s.jaasOption("ssl.truststore.password", "oauth.ssl.truststore.password"))},
	}
}

func (s *Settings) secureWithTLS() (err error) {
	if !s.tls {
		if !s.ca.IsSet() && !s.cert.IsSet() && !s.key.IsSet() {
			return nil
		}
		tls := s.effective("tls")
		if tls.Source != defaultSource {
			return fmt.Errorf("%s turns TLS off, but a certificate is given: remove one of them", tls.Source)
		}
		tls.Value, tls.Source = "true", "a certificate is given"
	}
	s.Connection.TLS, err = s.Secrets.TLS(s.ca, s.cert, s.key, "--tls")
	return err
}

func (s *Settings) secureWithSASL() (err error) {
	switch {
	case s.sasl.OAuth.TokenURL != "" && !s.sasl.UsesOAuth():
		return errors.New("--sasl-oauth-token-url needs --sasl-mechanism OAUTHBEARER")
	case s.sasl.Mechanism != "":
		s.Connection.SASL, err = s.Secrets.SASL(s.sasl)
	case s.sasl.Username != "" || s.sasl.Password.File != "":
		return errors.New("--sasl-username and --sasl-password-file need --sasl-mechanism")
	}
	return err
}

func (s *Settings) secureHTTP() (err error) {
	if name := s.HTTP.Admin.Username; name != "" && name == s.HTTP.ReadOnly.Username {
		return errors.New("--http-username and --http-read-only-username are the same: give the two users different names")
	}
	if s.httpCert.IsSet() || s.httpKey.IsSet() {
		s.HTTP.TLS, err = s.Secrets.TLS(security.Store{}, s.httpCert, s.httpKey, "--http-tls")
	}
	return errors.Join(err, s.completeLogin("http", &s.HTTP.Admin, s.httpPassword), s.completeLogin("http-read-only", &s.HTTP.ReadOnly, s.readOnlyPassword))
}

// completeLogin gives a login its password. The names of its settings start with prefix.
func (s *Settings) completeLogin(prefix string, login *Login, password security.Password) error {
	current, err := s.Secrets.Password(password)
	switch {
	case err != nil:
		return fmt.Errorf("--%s-password-file: %w", prefix, err)
	case login.defaulted && !password.IsSet(): // The user can't log in, and all else works.
		login.Username = ""
	case password.IsSet() != (login.Username != ""):
		return fmt.Errorf("--%s-username and a password in --%[1]s-password-file or %s go together: give both or neither", prefix, Setting{Name: prefix + "-password"}.Variable())
	}
	login.Password = current
	return nil
}

// showPasswordFiles names a password's file as its source.
func (s *Settings) showPasswordFiles() {
	for _, file := range s.Effective {
		if owner, found := strings.CutSuffix(file.Name, "-password-file"); found && file.Value != "" {
			*s.effective(owner + "-password") = Effective{owner + "-password", "(hidden)", file.Value}
		}
	}
}
