package pemfile

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func selfSigned(tb testing.TB) (certificate, key string) {
	private, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{SerialNumber: big.NewInt(1)}
	signed, signErr := x509.CreateCertificate(nil, template, template, private.Public(), private)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	if err = errors.Join(signErr, err); err != nil {
		tb.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func TestAFileGivesAllItsCertificatesOrNone(t *testing.T) {
	one, key := selfSigned(t)
	for text, want := range map[string]int{
		"\ufeff" + strings.ReplaceAll(one+one, "\n", "\r\n"): 2,
		key + "a remark\n" + one:                             1,
		one + "# " + strings.ReplaceAll(one, "\n", "\n# "):   1,
		one + "\ufeff" + one:                                 0,
		one + strings.TrimSpace(one) + one:                   0,
		one + one[:len(one)/2]:                               0,
		key:                                                  0,
	} {
		if got, err := Certificates([]byte(text)); len(got) != want || (err == nil) != (want > 0) {
			t.Errorf("got %d, %v; want %d from:\n%s", len(got), err, want, text)
		}
	}
}

func TestAKeyPairMayStartWithAByteOrderMark(t *testing.T) {
	certificate, key := selfSigned(t)
	certPath, keyPath := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	written := errors.Join(os.WriteFile(certPath, []byte("\ufeff"+certificate), 0o600), os.WriteFile(keyPath, []byte("\ufeff"+key), 0o600))
	if pair, err := KeyPair(certPath, keyPath); errors.Join(written, err) != nil || len(pair.Certificate) != 1 {
		t.Errorf("got %d certificates: %v, %v", len(pair.Certificate), written, err)
	}
}

// A root that went missing from a file would cut off every caller below it.
func FuzzNoTextBetweenCertificatesHidesOne(f *testing.F) {
	one, key := selfSigned(f)
	for _, between := range []string{"", "subject=CN = a\r\n", key, "\ufeff", " ", one[:len(one)/2]} {
		f.Add(between)
	}
	f.Fuzz(func(t *testing.T, between string) {
		commentedOut := strings.Contains(between[strings.LastIndexByte(between, '\n')+1:], "#")
		if got, err := Certificates([]byte(one + between + one)); err == nil && len(got) < 2 && !commentedOut {
			t.Fatalf("got %d certificates", len(got))
		}
	})
}
