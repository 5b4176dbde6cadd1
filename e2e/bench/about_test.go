//go:build interop && linux

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// recorded is a session that keeps what it would print.
type recorded struct {
	harness.Session
	output strings.Builder
	failed bool
}

func (r *recorded) Failed() bool                    { return r.failed }
func (r *recorded) Logf(format string, args ...any) { fmt.Fprintf(&r.output, format+"\n", args...) }

func (r *recorded) Errorf(format string, args ...any) {
	r.failed = true
	r.Logf(format, args...)
}

func TestFailureShowsItsOwnServersLog(t *testing.T) {
	session := &recorded{}
	b := &bench{T: session}
	for _, name := range []string{"Rollcall", "LinearCache"} {
		harness.Start(about{b, name}, harness.Command{Name: name, Path: "echo", Args: []string{"the log of", name}}).Wait()
	}
	about{b, "LinearCache"}.Errorf("a connection was reset")
	session.Close()

	const want = "LinearCache: a connection was reset\nlast output of LinearCache:\nthe log of LinearCache\n"
	if got := session.output.String(); got != want {
		t.Errorf("the output is:\n%s\nwant:\n%s", got, want)
	}
}
