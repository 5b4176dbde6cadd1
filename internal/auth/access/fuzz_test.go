package access

import (
	"encoding/hex"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

func FuzzAHashIsOfOneKindAndCheapEnoughToCheck(f *testing.F) {
	salted := strings.Repeat("a", 53)
	for _, text := range []string{"sha256:" + strings.Repeat("aB", 32), "sha256:00", "{bcrypt}$2a$10$" + salted, "$2y$31$" + salted, "hunter2"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		hash, err := ParseHash(text)
		cost, costErr := bcrypt.Cost(hash.Bcrypt)
		switch {
		case err != nil:
		case hash.Bcrypt == nil:
			if !strings.EqualFold(text, tokenHashPrefix+hex.EncodeToString(hash.Token[:])) {
				t.Fatalf("it reads as %x", hash.Token)
			}
		case costErr != nil || cost > maxCost || hash.Token != digest{} || !strings.HasSuffix(text, string(hash.Bcrypt)):
			t.Fatalf("it reads as %s, of cost %d: %v", hash.Bcrypt, cost, costErr)
		}
	})
}
