//go:build interop && linux

package main

import "fmt"

// about names a server in each failure, since a part drives several in the same way.
type about struct {
	*bench
	server string
}

func (a about) Errorf(format string, args ...any) { a.T.Errorf("%s", a.blame(format, args)) }
func (a about) Fatalf(format string, args ...any) { a.T.Fatalf("%s", a.blame(format, args)) }

func (a about) blame(format string, args []any) string {
	a.blamed.CompareAndSwap(nil, &a.server)
	return a.server + ": " + fmt.Sprintf(format, args...)
}

// Failed is false if the first failure named another server, so that this one's log is not shown in that one's place.
func (a about) Failed() bool {
	blamed := a.blamed.Load()
	return a.T.Failed() && (blamed == nil || *blamed == a.server)
}
