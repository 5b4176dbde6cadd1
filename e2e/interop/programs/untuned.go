//go:build interop

package programs

import (
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// LaunchUntuned is Launch with the JVM's own choice of compilers, collector and heap, as a benchmark needs.
func (a *SpringApp) LaunchUntuned() {
	a.t.Helper()
	args := append([]string{"@" + filepath.Join(a.java.dir, "classpath"), a.java.main}, springArgs(a.t, a.Addr, a.Properties)...)
	a.Process = harness.Start(a.t, harness.Command{Name: a.java.name + " at " + a.Addr, Path: "java", Args: args})
}
