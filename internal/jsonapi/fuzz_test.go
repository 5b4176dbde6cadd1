package jsonapi

import (
	"strings"
	"testing"
)

// A client's URL is shown in errors.
func FuzzAPasswordIsTakenAsOneOrRefused(f *testing.F) {
	for _, password := range []string{"plain", "a@b", "1/", "1?", "1#", "%2F", "a b"} {
		f.Add(password)
	}
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, start string) {
		client, err := NewClient("http://ops:"+start+secret+"@a.test:8761/eureka/", nil)
		if err != nil && strings.Contains(err.Error(), secret) || err == nil && (client.URL != "http://a.test:8761" || client.User == nil) {
			t.Fatalf("got %+v, %v", client, err)
		}
	})
}
