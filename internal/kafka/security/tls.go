// Package security turns certificates and passwords into the TLS and SASL settings of a Kafka connection.
package security

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"software.sslmate.com/src/go-pkcs12"
)

// Store is PEM text, or a PEM or PKCS12 file. The zero value is none.
type Store struct {
	File, PEM, Password string
}

// IsSet reports whether there is a store.
func (s Store) IsSet() bool { return s.File != "" || s.PEM != "" }

func (s Store) read() (data []byte, isPEM bool, err error) {
	if s.File == "" {
		return []byte(s.PEM), true, nil
	}
	if data, err = os.ReadFile(s.File); err != nil {
		return nil, false, err
	}
	if bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) {
		return nil, false, fmt.Errorf("%s is a JKS store, which is not supported: convert it with keytool -importkeystore -deststoretype PKCS12", s.File)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), bytes.Contains(data, []byte("-----BEGIN ")), nil
}

// TLS trusts the authorities in ca, or else the system's. With cert it is mutual; the key may be in cert itself.
func TLS(ca, cert, key Store) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca.IsSet() {
		var err error
		if config.RootCAs, err = authorities(ca); err != nil {
			return nil, fmt.Errorf("read the certificate authorities (--tls-ca-file): %w", err)
		}
	}
	if key.IsSet() && !cert.IsSet() {
		return nil, errors.New("--tls-key-file needs --tls-cert-file")
	}
	if cert.IsSet() {
		pair, err := identity(cert, key)
		if err != nil {
			return nil, fmt.Errorf("read the client certificate and key (--tls-cert-file, --tls-key-file): %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func authorities(store Store) (*x509.CertPool, error) {
	data, isPEM, err := store.read()
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if isPEM {
		if !pool.AppendCertsFromPEM(data) {
			return nil, errors.New("the PEM text holds no certificate, or has lost its line breaks")
		}
		return pool, nil
	}
	certificates, err := pkcs12.DecodeTrustStore(data, store.Password)
	if err != nil {
		return nil, fmt.Errorf("%s is not PEM, nor a PKCS12 trust store that the password opens: %w", store.File, err)
	}
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

func identity(cert, key Store) (tls.Certificate, error) {
	data, isPEM, err := cert.read()
	if err != nil {
		return tls.Certificate{}, err
	}
	if !isPEM {
		private, leaf, chain, err := pkcs12.DecodeChain(data, cert.Password)
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("%s is not PEM, nor a PKCS12 key store that the password opens: %w", cert.File, err)
		}
		pair := tls.Certificate{PrivateKey: private, Leaf: leaf, Certificate: [][]byte{leaf.Raw}}
		for _, issuer := range chain {
			pair.Certificate = append(pair.Certificate, issuer.Raw)
		}
		return pair, nil
	}
	keyData := data
	if key.IsSet() {
		if keyData, _, err = key.read(); err != nil {
			return tls.Certificate{}, err
		}
	}
	if bytes.Contains(keyData, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(keyData, []byte("4,ENCRYPTED")) {
		return tls.Certificate{}, errors.New("an encrypted PEM key is not supported: decrypt it with openssl pkey, or use a PKCS12 store")
	}
	return tls.X509KeyPair(data, keyData)
}
