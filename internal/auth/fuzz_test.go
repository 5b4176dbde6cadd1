package auth

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"maps"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

func FuzzOnlyAHeaderWithTheTokenIsLetIn(f *testing.F) {
	for _, header := range []string{"Bearer ops-token", "bearer  ops-token ", "Bearer ", "ops-token", basic("ops", "ops-token"), basic("ops", ""), basic("", "ops-token")} {
		f.Add(header)
	}
	g := newGuard(f, onLoopback(credentialsOf(withToken("ops", Operate))))
	f.Fuzz(func(t *testing.T, header string) {
		// The library takes exactly one space, where Rollcall takes any around the secret.
		scheme, secret, _ := strings.Cut(header, " ")
		secret = strings.TrimSpace(secret)
		name, password, _ := newRequest(http.MethodGet, local, scheme+" "+secret).BasicAuth()
		want := http.StatusUnauthorized
		if name == "ops" && password == "ops-token" || strings.EqualFold(scheme, "Bearer") && secret == "ops-token" {
			want = http.StatusOK
		}
		expectStatus(t, g, Operate, header, want)
	})
}

// A CA may check one kind of name and not another.
func FuzzNoNameOfACertificatePassesForAnotherKind(f *testing.F) {
	f.Add("Ops.Test", "ops.test")
	f.Add("CN=ops", "spiffe://test/app/ops")
	f.Add("spiffe://test/app/ops", "")
	f.Fuzz(func(t *testing.T, dnsName, commonName string) {
		for _, identity := range identitiesOf(&x509.Certificate{DNSNames: []string{dnsName}}) {
			if strings.ContainsAny(identity, ":=") || identity != access.FoldIdentity(dnsName) {
				t.Fatalf("the DNS name is %q", identity)
			}
		}
		for _, identity := range identitiesOf(&x509.Certificate{Subject: pkix.Name{CommonName: commonName}}) {
			if identity != access.CommonNamePrefix+commonName {
				t.Fatalf("the common name is %q", identity)
			}
		}
	})
}

func FuzzTheMeterCountsAlikeHoweverBytesArrive(f *testing.F) {
	var wire bytes.Buffer
	framer := http2.NewFramer(&wire, nil)
	_ = framer.WriteDataPadded(1, false, []byte{0, 0, 0, 0, 9, 1}, make([]byte, 3))
	_ = framer.WriteData(3, false, []byte{0, 0, 0, 0, 1, 1, 0, 0})
	_ = framer.WriteRSTStream(1, http2.ErrCodeCancel)
	f.Add(wire.Bytes())
	f.Fuzz(func(t *testing.T, frames []byte) {
		input := append([]byte(http2.ClientPreface), frames...)
		atOnce, byByte := newMessageMeter(), newMessageMeter()
		atOnce.follow(input)
		for i := range input {
			byByte.follow(input[i : i+1])
		}
		claimed := 0
		for _, message := range atOnce.unfinished {
			claimed += message.claimed
		}
		same := maps.EqualFunc(atOnce.unfinished, byByte.unfinished, func(a, b partialMessage) bool { return a.read == b.read && a.size == b.size })
		if !same || claimed != atOnce.unfinishedBytes || claimed > len(frames)*(1+pieceBytes) {
			t.Fatalf("at once it has %d bytes in %v, and byte by byte %v", atOnce.unfinishedBytes, atOnce.unfinished, byByte.unfinished)
		}
	})
}
