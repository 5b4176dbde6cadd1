package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/crypto/bcrypt"
)

const (
	tokenPrefix     = "rollcall_"
	tokenHashPrefix = "sha256:"
	// springPrefix marks a bcrypt hash in Spring Security, from where a fleet's passwords may come.
	springPrefix = "{bcrypt}"
	// BcryptLength is the length of a bcrypt hash as text.
	BcryptLength = 60
	// maxCost keeps one check to about a second.
	maxCost = 14
	// MaxPassword is as much as bcrypt reads.
	MaxPassword = 72
)

type digest = [sha256.Size]byte

// Hash is a stored secret. A token is random enough for a fast hash; a password is not.
type Hash struct {
	Token  digest
	Bcrypt []byte
}

// NewToken returns a random token and the hash to store. The token needs no escaping in a URL.
func NewToken() (token, hash string) {
	token = tokenPrefix + rand.Text()
	sum := sha256.Sum256([]byte(token))
	return token, tokenHashPrefix + hex.EncodeToString(sum[:])
}

// HashPassword returns the hash to store for a password that a person chose.
func HashPassword(password string) (string, error) {
	if password == "" || len(password) > MaxPassword {
		return "", fmt.Errorf("a password must be 1 to %d bytes long", MaxPassword)
	}
	if strings.ContainsFunc(password, unicode.IsControl) {
		return "", errors.New("a password must be one line of UTF-8 text, with no control characters")
	}
	hashed, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hashed), err
}

var errNotAHash = errors.New("is not a sha256: or bcrypt hash; secrets are stored hashed, and `rollcall credential` prints one")

// ParseHash reads an item of a credential's hashes.
func ParseHash(text string) (Hash, error) {
	if encoded, ok := strings.CutPrefix(text, tokenHashPrefix); ok {
		sum, err := hex.DecodeString(encoded)
		if err != nil || len(sum) != sha256.Size {
			return Hash{}, errNotAHash
		}
		if digest(sum) == sha256.Sum256(nil) {
			return Hash{}, errors.New("is the hash of an empty token")
		}
		return Hash{Token: digest(sum)}, nil
	}
	hashed := []byte(strings.TrimPrefix(text, springPrefix))
	cost, err := bcrypt.Cost(hashed)
	if err != nil || len(hashed) != BcryptLength {
		return Hash{}, errNotAHash
	}
	if cost > maxCost {
		return Hash{}, fmt.Errorf("has a bcrypt cost of %d; the most is %d", cost, maxCost)
	}
	return Hash{Bcrypt: hashed}, nil
}
