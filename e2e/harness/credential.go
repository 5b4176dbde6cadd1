package harness

import (
	"net/url"
	"strings"
)

// CredentialsHeader is what comes before the entries in a config file.
const CredentialsHeader = "access:\n  credentials:\n"

// NewCredential runs `rollcall credential` with a name and flags, and returns the token and the config entry.
func NewCredential(t T, name string, flags ...string) (token, entry string) {
	t.Helper()
	return ParseCredential(t, Rollcall(t, append([]string{"credential", name}, flags...)...))
}

// ParseCredential reads what `rollcall credential` printed. The token is empty if it made none.
func ParseCredential(t T, result Result) (token, entry string) {
	t.Helper()
	entry, ok := strings.CutPrefix(result.Stdout, CredentialsHeader)
	if result.Code != 0 || !ok {
		t.Fatalf("rollcall credential: %+v", result)
	}
	_, token, _ = strings.Cut(strings.TrimSpace(result.Stderr), ": ")
	return token, entry
}

// WithUser puts a user and a password in a URL that has none.
func WithUser(address, user, password string) string {
	return strings.Replace(address, "://", "://"+url.UserPassword(user, password).String()+"@", 1)
}
