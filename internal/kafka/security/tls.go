package security

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"software.sslmate.com/src/go-pkcs12"
)

// Store is PEM text, or a PEM or PKCS12 file. The zero value is none.
type Store struct {
	File, PEM string
	Password  Password
}

// IsSet reports whether there is a store.
func (s Store) IsSet() bool { return s.File != "" || s.PEM != "" }

func (s Store) in(files contents) (data []byte, isPEM bool, err error) {
	if s.File == "" {
		return []byte(s.PEM), true, nil
	}
	data = decoded(files[s.File])
	if bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) {
		return nil, false, fmt.Errorf("%s is a JKS store, which is not supported: convert it with keytool -importkeystore -deststoretype PKCS12", s.File)
	}
	// Go skips a block without an end, and would use a half-written chain or list of authorities.
	blocks := bytes.Count(data, []byte("-----BEGIN "))
	if blocks > bytes.Count(data, []byte("-----END ")) {
		return nil, false, fmt.Errorf("%s is cut short", s.File)
	}
	return data, blocks > 0, nil
}

// TLS returns a function that gives the settings for a new connection, which the caller may change. They trust the
// authorities in ca, or else the system's, and present cert if it is set. The key may be in cert itself. Errors name
// the flags that start with prefix.
func (f *Files) TLS(ca, cert, key Store, prefix string) (func() *tls.Config, error) {
	if key.IsSet() && !cert.IsSet() {
		return nil, fmt.Errorf("%s-key-file needs %[1]s-cert-file", prefix)
	}
	if info, err := os.Stat(ca.File); err == nil && info.IsDir() {
		ca.File = filepath.Join(ca.File, certificates)
	}
	roots, err := follow(f, func(files contents) (*x509.CertPool, error) { return authorities(files, ca) }, ca.File, ca.Password.File)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authorities (%s-ca-file): %w", prefix, err)
	}
	own, err := follow(f, func(files contents) ([]tls.Certificate, error) {
		if !cert.IsSet() {
			return nil, nil
		}
		pair, err := identity(files, cert, key)
		return []tls.Certificate{pair}, err
	}, cert.File, cert.Password.File, key.File)
	if err != nil {
		return nil, fmt.Errorf("read the certificate and key (%s-cert-file, %[1]s-key-file): %w", prefix, err)
	}
	return func() *tls.Config {
		return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots(), Certificates: own()}
	}, nil
}

func authorities(files contents, store Store) (*x509.CertPool, error) {
	if !store.IsSet() {
		return nil, nil
	}
	data, isPEM, err := store.in(files)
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
	password, err := store.Password.in(files)
	if err != nil {
		return nil, err
	}
	trusted, err := pkcs12.DecodeTrustStore(data, password)
	if err != nil {
		return nil, fmt.Errorf("%s is not PEM, nor a PKCS12 trust store that the password opens: %w", store.File, err)
	}
	for _, certificate := range trusted {
		pool.AddCert(certificate)
	}
	return pool, nil
}

func identity(files contents, cert, key Store) (tls.Certificate, error) {
	data, isPEM, err := cert.in(files)
	if err != nil {
		return tls.Certificate{}, err
	}
	if !isPEM {
		password, err := cert.Password.in(files)
		if err != nil {
			return tls.Certificate{}, err
		}
		private, leaf, chain, err := pkcs12.DecodeChain(data, password)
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
		if keyData, _, err = key.in(files); err != nil {
			return tls.Certificate{}, err
		}
	}
	if bytes.Contains(keyData, []byte("ENCRYPTED PRIVATE KEY")) || bytes.Contains(keyData, []byte("4,ENCRYPTED")) {
		return tls.Certificate{}, errors.New("an encrypted PEM key is not supported: decrypt it with openssl pkey, or use a PKCS12 store")
	}
	return tls.X509KeyPair(data, keyData)
}
