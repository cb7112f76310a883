// Package diagnose looks at a deployment from outside, through Kafka alone: whether it can work, and how it is doing.
package diagnose

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/cmrelay/cmrelay/internal/kafka"
	"github.com/cmrelay/cmrelay/internal/kafka/security"
)

// Ping makes sure that a broker answers and takes the credentials. Its error says which settings to look at.
func Ping(ctx context.Context, conn kafka.Connection) error {
	client, err := conn.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("can't talk to Kafka at %s: %w\n%s", strings.Join(conn.Brokers, ","), err, connectionAdvice(conn, err))
	}
	return nil
}

func connectionAdvice(conn kafka.Connection, err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	token, _ := errors.AsType[security.TokenError](err)
	switch {
	case token != "":
		return "check --sasl-oauth-token-url and --sasl-oauth-ca-file, the client's id and secret in --sasl-username and the password, and --sasl-oauth-scope"
	case network != nil && network.Op == "dial":
		return "check --brokers, and that a broker is running there"
	case untrusted:
		return "give the broker's authority in --tls-ca-file, and use a host name that its certificate lists"
	case network != nil && network.Op == "remote error":
		return "the broker ended the TLS handshake: check --tls-cert-file and --tls-key-file"
	case errors.Is(err, kerr.SaslAuthenticationFailed) && conn.SASL != nil && conn.SASL.Name() == "OAUTHBEARER":
		return "the broker refuses the token: check --sasl-oauth-scope, --sasl-oauth-audience and --sasl-oauth-extension against its listener"
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "check --sasl-username and the password"
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return "check --sasl-mechanism against the broker's listener"
	case conn.SASL != nil:
		return "check --sasl-username and the password, and that --tls and --sasl-mechanism fit the broker's listener"
	}
	return "check that --tls and --sasl-mechanism fit the broker's listener"
}
