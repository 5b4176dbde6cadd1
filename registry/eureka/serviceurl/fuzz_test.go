package serviceurl

import (
	"strings"
	"testing"
)

// The URL less its user is shown in logs and on pages.
func FuzzAPasswordIsTakenAsOneOrRefused(f *testing.F) {
	for _, password := range []string{"plain", "a@b", "1/", "1?", "1#", "%2F", "a b", "1/%"} {
		f.Add(password)
	}
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, start string) {
		urls, err := ParseAll([]string{" ", "http://ops:" + start + secret + "@a.test:8761"})
		if err != nil {
			if strings.Contains(err.Error(), secret) {
				t.Fatal(err)
			}
			return
		}
		if again, err := Parse(urls[0].String()); err != nil || again.String() != urls[0].String() {
			t.Fatalf("%v reads back as %v: %v", urls[0], again, err)
		}
		if urls[0].User = nil; urls[0].String() != "http://a.test:8761/eureka/" {
			t.Fatalf("it leads to %v", urls[0])
		}
	})
}
