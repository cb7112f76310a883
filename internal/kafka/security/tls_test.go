package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestStores(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	cert := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))))
	trusted := x509.NewCertPool()
	trusted.AddCert(cert)
	file := func(data, password string) Store {
		path := filepath.Join(t.TempDir(), "store")
		if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
		return Store{File: path, Password: Password{Text: password}}
	}
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
	trustStore := string(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{cert}, "pw")))
	keyStore := string(must(pkcs12.Modern.Encode(key, cert, nil, "pw")))

	for name, stores := range map[string][3]Store{
		"PEM files":    {file("\ufeff"+strings.ReplaceAll(certPEM, "\n", "\r\n"), ""), file(certPEM, ""), file(keyPEM, "")},
		"one PEM file": {file(certPEM, ""), file(keyPEM+certPEM, "")},
		"PEM text":     {{PEM: certPEM}, {PEM: certPEM}, {PEM: keyPEM}},
		"PKCS12":       {file(trustStore, "pw"), file(keyStore, "pw")},
	} {
		config := must(new(Files).TLS(stores[0], stores[1], stores[2], "--tls"))()
		if !config.RootCAs.Equal(trusted) || !config.Certificates[0].Leaf.Equal(cert) || !key.Equal(config.Certificates[0].PrivateKey) {
			t.Errorf("%s: not read as written", name)
		}
	}
	for want, stores := range map[string][3]Store{
		"password incorrect":    {file(trustStore, "wrong")},
		"keytool":               {file("\xfe\xed\xfe\xed", "")},
		"no certificate":        {file(keyPEM, "")},
		"needs --tls-cert-file": {2: file(keyPEM, "")},
		"encrypted":             {1: file(certPEM, ""), 2: file(strings.ReplaceAll(keyPEM, "PRIVATE", "ENCRYPTED PRIVATE"), "")},
	} {
		if _, err := new(Files).TLS(stores[0], stores[1], stores[2], "--tls"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func TestAFolderOfAuthoritiesIsFollowed(t *testing.T) {
	folder, trusted := t.TempDir(), x509.NewCertPool()
	if _, err := new(Files).TLS(Store{File: folder}, Store{}, Store{}, "--tls"); err == nil || !strings.Contains(err.Error(), "no file named *.crt") {
		t.Errorf("an empty folder gives %v", err)
	}
	add := func(name string) *x509.Certificate {
		key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
		der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
		if err := os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return must(x509.ParseCertificate(der))
	}
	trusted.AddCert(add("ca.crt"))
	add("ca.p12")
	current := must(new(Files).TLS(Store{File: folder}, Store{}, Store{}, "--tls"))
	if trusted.AddCert(add("ca-2027-01-01T00-00-00Z.crt")); !current().RootCAs.Equal(trusted) {
		t.Error("the authorities are not those of the folder's *.crt files")
	}
}
