package client

import (
	"errors"
	"log/slog"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/security"
)

// Credentials has the meanings of cmrelay's --tls and --sasl flags, which its errors name. The files are read again for
// each new connection, so a certificate or password can be replaced while the program runs.
type Credentials struct {
	// CAFile, CertFile and KeyFile are PEM files, and each turns TLS on. Without CAFile, the system's authorities count.
	CAFile, CertFile, KeyFile string

	// Mechanism is PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.
	Mechanism string
	// With OAUTHBEARER, Username is the client id and the password is its secret. PasswordFile overrides Password.
	Username, Password, PasswordFile string

	// TokenURL is OAUTHBEARER's token endpoint. Its authorities are in TokenCAFile, or else are the system's.
	TokenURL, TokenCAFile string
	// Scope and Audience are what the token endpoint is asked for.
	Scope, Audience string
	// Extensions go to the broker with the token, each as NAME=VALUE.
	Extensions []string
}

func secure(conn *kafka.Connection, cfg Config, log *slog.Logger) (err error) {
	c, files := cfg.Credentials, &security.Files{Log: log}
	hasTLS, hasSASL := c.CAFile+c.CertFile+c.KeyFile != "", c.Mechanism+c.Username+c.TokenURL != ""
	if hasTLS && cfg.TLS != nil || hasSASL && cfg.SASL != nil {
		return errors.New("TLS or SASL is given twice: set it in Config.Credentials or beside it")
	}
	if conn.SASL = cfg.SASL; cfg.TLS != nil {
		conn.TLS = cfg.TLS.Clone
	}
	if hasTLS {
		conn.TLS, err = files.TLS(security.Store{File: c.CAFile}, security.Store{File: c.CertFile}, security.Store{File: c.KeyFile}, "--tls")
	}
	if hasSASL && err == nil {
		conn.SASL, err = files.SASL(security.Login{
			Mechanism: c.Mechanism, Username: c.Username, Password: security.Password{Text: c.Password, File: c.PasswordFile},
			OAuth: security.OAuth{TokenURL: c.TokenURL, Scope: c.Scope, Audience: c.Audience, Extensions: c.Extensions, CA: security.Store{File: c.TokenCAFile}},
		})
	}
	return err
}
