// Package pemfile reads certificates and keys as people and their editors save them.
package pemfile

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"regexp"
)

// WithoutBOM drops the mark that some editors put first, which would hide a file's first PEM block.
func WithoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

// KeyPair reads a certificate with its chain, and its key.
func KeyPair(certPath, keyPath string) (tls.Certificate, error) {
	chain, chainErr := os.ReadFile(certPath)
	key, keyErr := os.ReadFile(keyPath)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(WithoutBOM(chain), WithoutBOM(key))
}

// blockStart matches a line that is meant to start a block, and is no comment.
var blockStart = regexp.MustCompile(`(?m)^[^#\n]*-----BEGIN `)

// Certificates returns at least one certificate, or an error. It passes over other blocks, such as a key.
func Certificates(text []byte) (certificates []*x509.Certificate, err error) {
	unread := len(blockStart.FindAllIndex(text, -1))
	for block, rest := pem.Decode(WithoutBOM(text)); block != nil; block, rest = pem.Decode(rest) {
		if unread--; block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certificates = append(certificates, certificate)
	}
	if unread > 0 { // which pem passes over
		return nil, errors.New("it holds a PEM block that is cut short or damaged")
	}
	if certificates == nil {
		return nil, errors.New("it holds no PEM certificate")
	}
	return certificates, nil
}
