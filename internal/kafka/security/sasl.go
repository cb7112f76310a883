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

// Mechanisms names the SASL mechanisms, for people.
const Mechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"

// Login is who logs in to the brokers, and how. With OAUTHBEARER, the user is the client id and the password its secret.
type Login struct {
	Mechanism, Username string
	Password            Password
	OAuth               OAuth
}

// UsesOAuth reports whether the mechanism is OAUTHBEARER.
func (l Login) UsesOAuth() bool { return strings.EqualFold(l.Mechanism, "OAUTHBEARER") }

// SASL returns the login's mechanism, whose name may be in any case. Each login uses the present password.
func (f *Files) SASL(login Login) (sasl.Mechanism, error) {
	password, err := f.Password(login.Password)
	if err != nil {
		return nil, fmt.Errorf("--sasl-password-file: %w", err)
	}
	scramAuth := func(context.Context) (scram.Auth, error) {
		return scram.Auth{User: login.Username, Pass: password()}, nil
	}
	var chosen sasl.Mechanism
	switch strings.ToUpper(login.Mechanism) {
	case "PLAIN":
		chosen = plain.Plain(func(context.Context) (plain.Auth, error) {
			return plain.Auth{User: login.Username, Pass: password()}, nil
		})
	case "SCRAM-SHA-256":
		chosen = scram.Sha256(scramAuth)
	case "SCRAM-SHA-512":
		chosen = scram.Sha512(scramAuth)
	case "OAUTHBEARER":
		if chosen, err = f.oauth(login.OAuth, login.Username, password); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("the SASL mechanism %q is not supported: set --sasl-mechanism to %s", login.Mechanism, Mechanisms)
	}
	if login.Username == "" || !login.Password.IsSet() {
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
	jaasModule  = regexp.MustCompile(`\.(Plain|Scram|OAuthBearer)LoginModule$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
)

// JAASOptions reads the options of a sasl.jaas.config line. Its errors never quote one.
func JAASOptions(line string) (map[string]string, error) {
	parts := jaasLine.FindStringSubmatch(line)
	if parts == nil {
		return nil, errors.New(`expected a JAAS line: MODULE required username="..." password="...";`)
	}
	if module := parts[1]; !jaasModule.MatchString(module) {
		return nil, fmt.Errorf("the login module %s is not supported: use PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule", module)
	}
	options := map[string]string{}
	for _, option := range jaasOptions.FindAllStringSubmatch(parts[2], -1) {
		options[option[1]] = jaasEscape.ReplaceAllString(option[2]+option[3], "$1") + option[4]
	}
	if strings.EqualFold(options["tokenauth"], "true") {
		return nil, errors.New("delegation tokens are not supported: use a SCRAM user")
	}
	for _, option := range []string{"oauth.access.token", "oauth.refresh.token", "oauth.password.grant.username", "oauth.client.assertion"} {
		if options[option] != "" || options[option+".location"] != "" {
			return nil, fmt.Errorf("%s is not supported: use a client id and its secret", option)
		}
	}
	return options, nil
}
