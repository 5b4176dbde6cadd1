//go:build interop

package proxyless

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

func TestJava(t *testing.T) {
	t.Parallel()
	dir := harness.Root(t, "e2e", "interop", "proxyless", "java")
	run(t, programs.BuildJava(t, programs.JavaProject{
		Name: "grpc-java", POM: filepath.Join(dir, "pom.xml"), Sources: []string{dir}, Main: "Caller",
	}).Command())
}

func TestPython(t *testing.T) {
	t.Parallel()
	dir := harness.Root(t, "e2e", "interop", "proxyless", "python")
	start := run(t, harness.Command{Path: programs.BuildPython(t, "grpc-python", dir), Args: []string{filepath.Join(dir, "main.py")}})
	t.Run("an instance that fails is ejected", func(t *testing.T) { scenario.RunEjection(t, start) })
}

func run(t *testing.T, caller harness.Command) scenario.StartCaller {
	start := func(t *testing.T, bootstrap, addr string) {
		_, port := harness.SplitAddr(t, addr)
		command := caller
		command.Args = append(command.Args, fmt.Sprint(port))
		command.Env = []string{"GRPC_XDS_BOOTSTRAP=" + harness.WriteFile(t, "bootstrap.json", bootstrap)}
		harness.Start(t, command)
	}
	t.Run("scenarios", func(t *testing.T) { scenario.Run(t, start) })
	t.Run("generated policies", func(t *testing.T) { scenario.RunGeneratedPolicies(t, start, 30, 2) })
	return start
}
