package main

import (
	"slices"
	"testing"
)

func TestServersAsPeopleTypeThem(t *testing.T) {
	t.Setenv("ROLLCALL_SERVER", "from-variable:1")
	for _, c := range []struct{ given, want []string }{
		{nil, []string{"http://from-variable:1"}},
		{[]string{""}, []string{"http://from-variable:1"}},
		{[]string{"a:8761, b:8761/eureka/,", "https://c"}, []string{"http://a:8761", "http://b:8761/eureka/", "", "https://c"}},
		{[]string{"[::1]:8761, "}, []string{"http://[::1]:8761"}},
		{[]string{"user:secret@a:8761", "http:/a"}, []string{"user:secret@a:8761", "http:/a"}},
	} {
		if got := serverURLs(c.given...); !slices.Equal(got, c.want) {
			t.Errorf("%q gave %q, want %q", c.given, got, c.want)
		}
	}
}
