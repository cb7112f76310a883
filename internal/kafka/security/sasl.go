package security

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/time/rate"
)

// SASL returns the mechanism of this name, in any case.
func SASL(mechanism, username, password string) (sasl.Mechanism, error) {
	var chosen sasl.Mechanism
	switch strings.ToUpper(mechanism) {
	case "PLAIN":
		chosen = plain.Auth{User: username, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		chosen = scram.Auth{User: username, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		chosen = scram.Auth{User: username, Pass: password}.AsSha512Mechanism()
	default:
		return nil, fmt.Errorf("the SASL mechanism %q is not supported: set --sasl-mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", mechanism)
	}
	if username == "" || password == "" {
		return nil, errors.New("SASL needs --sasl-username, and a password in --sasl-password-file or CMRELAY_SASL_PASSWORD")
	}
	return paced{chosen, rate.NewLimiter(loginsPerSecond, loginBurst)}, nil
}

// A start opens about a hundred connections.
const (
	loginsPerSecond = 20
	loginBurst      = 200
)

// paced keeps refused credentials from flooding the brokers: franz-go connects again for each request that fails.
type paced struct {
	sasl.Mechanism
	logins *rate.Limiter
}

func (p paced) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	if err := p.logins.Wait(ctx); err != nil {
		return nil, nil, fmt.Errorf("too many logins in a row: %w", err)
	}
	return p.Mechanism.Authenticate(ctx, host)
}

const jaasOption = `([\w.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`

var (
	jaasLine    = regexp.MustCompile(`^\s*([\w.$]+)\s+(?i:required|requisite|sufficient|optional)((?:\s+` + jaasOption + `)*)\s*;?\s*$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
)

// JAASOptions reads the options of a sasl.jaas.config line. Its errors never quote one.
func JAASOptions(line string) (map[string]string, error) {
	parts := jaasLine.FindStringSubmatch(line)
	if parts == nil {
		return nil, errors.New(`expected a JAAS line: MODULE required username="..." password="...";`)
	}
	if module := parts[1]; !strings.HasSuffix(module, ".PlainLoginModule") && !strings.HasSuffix(module, ".ScramLoginModule") {
		return nil, fmt.Errorf("the login module %s is not supported: use PlainLoginModule or ScramLoginModule", module)
	}
	options := map[string]string{}
	for _, option := range jaasOptions.FindAllStringSubmatch(parts[2], -1) {
		options[option[1]] = jaasEscape.ReplaceAllString(option[2]+option[3], "$1") + option[4]
	}
	if strings.EqualFold(options["tokenauth"], "true") {
		return nil, errors.New("delegation tokens are not supported: use a SCRAM user")
	}
	return options, nil
}
