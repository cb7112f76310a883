package harness

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/cmrelay/cmrelay/internal/kafka/security/oauthtest"
)

// Security puts TLS, and optionally SASL, on the listener that cmrelay uses.
// With SASL, Apache Kafka also takes oauthtest's tokens. One self-signed certificate is the authority, the broker's and the client's.
type Security struct {
	Mechanism string            // SCRAM-SHA-256, SCRAM-SHA-512, PLAIN (kfake only) or empty
	Users     map[string]string // passwords by name; users start without any right
	Mutual    bool              // require a client certificate

	CertFile, KeyFile string

	keystore    string
	certificate atomic.Pointer[tls.Certificate]
}

// NewSecurity writes a new certificate for 127.0.0.1, and its key, to dir.
func NewSecurity(dir string) (*Security, error) {
	s := &Security{
		CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"), keystore: filepath.Join(dir, "keystore.pem"),
	}
	return s, s.Renew()
}

// Renew replaces the certificate and its files. A cluster uses it, and no longer trusts the old one, after Reconnect.
func (s *Security) Renew() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: randomName()},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true,
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	s.certificate.Store(&certificate)
	return errors.Join(err,
		os.WriteFile(s.CertFile, certPEM, 0o600),
		os.WriteFile(s.KeyFile, keyPEM, 0o600),
		os.WriteFile(s.keystore, append(keyPEM, certPEM...), 0o600))
}

// ClientTLS trusts the certificate and presents it.
func (s *Security) ClientTLS() *tls.Config {
	pool, certificate := x509.NewCertPool(), s.certificate.Load()
	pool.AddCert(certificate.Leaf)
	return &tls.Config{RootCAs: pool, Certificates: []tls.Certificate{*certificate}}
}

func (s *Security) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&tls.Dialer{Config: s.ClientTLS()}).DialContext(ctx, network, address)
}

func (s *Security) serverTLS(*tls.ClientHelloInfo) (*tls.Config, error) {
	config := s.ClientTLS()
	if s.Mutual {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	return config, nil
}

func (s *Security) protocol() string {
	switch {
	case s == nil:
		return "PLAINTEXT"
	case s.Mechanism == "":
		return "SSL"
	default:
		return "SASL_SSL"
	}
}

func (s *Security) properties() map[string]string {
	if s == nil {
		return nil
	}
	const login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	properties := map[string]string{
		"ssl.keystore.type":                                   "PEM",
		"ssl.keystore.location":                               s.keystore,
		"sasl.enabled.mechanisms":                             "SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.client.scram-sha-256.sasl.jaas.config": login,
		"listener.name.client.scram-sha-512.sasl.jaas.config": login,
		// This validator checks a token's subject, expiry and scope, and takes it unsigned.
		"listener.name.client.oauthbearer.sasl.jaas.config": `org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required ` +
			`unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="` + oauthtest.Scope + `";`,
	}
	if s.Mutual {
		properties["listener.name.client.ssl.client.auth"] = "required"
		properties["ssl.truststore.type"], properties["ssl.truststore.location"] = "PEM", s.CertFile
	}
	return properties
}

// SetPassword creates a SCRAM user or changes its password. Open connections stay logged in.
func (c *Cluster) SetPassword(ctx context.Context, mechanism, user, password string) error {
	upsert := kadm.UpsertSCRAM{User: user, Password: password, Mechanism: kadm.ScramSha256, Iterations: 4096}
	if mechanism == "SCRAM-SHA-512" {
		upsert.Mechanism = kadm.ScramSha512
	}
	altered, err := c.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{upsert})
	return errors.Join(err, altered.Error())
}

// Reconnect ends every connection to the cluster. Apache Kafka is restarted for it, and so reads its certificate again.
func (c *Cluster) Reconnect(ctx context.Context) (err error) {
	c.accepted.Range(func(conn, _ any) bool {
		_ = conn.(net.Conn).Close()
		return true
	})
	for i, n := range c.nodes {
		// A broker that is killed can't register again until its session has timed out.
		_ = n.process.Stop(ctx) // Java's exit code tells of the signal.
		err = errors.Join(err, c.RestartBroker(ctx, i))
	}
	return err
}
