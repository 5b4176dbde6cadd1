//go:build interop

package programs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// StartPostgres starts an empty PostgreSQL with a cluster_name, and returns it with its address.
// It lets the user postgres in without a password.
func StartPostgres(t harness.T, name string) (*harness.Process, string) {
	t.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		t.Fatalf("PostgreSQL is missing; .ci/packages installs it")
	}
	// PostgreSQL refuses to run as root, and another user cannot enter the test's own directory.
	const nobody = 65534
	dir, err := os.MkdirTemp("", "postgres")
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	setpriv := []string{"--pdeathsig=keep"}
	if os.Geteuid() == 0 {
		harness.Must(t, os.Chown(dir, nobody, nobody))
		setpriv = append(setpriv, fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups")
	}
	command := func(program string, args ...string) harness.Command {
		args = append([]string{filepath.Join(filepath.Dir(installed[0]), program), "-D", dir}, args...)
		return harness.Command{Name: program, Path: "setpriv", Args: slices.Concat(setpriv, args), Dir: dir}
	}
	harness.Expect(t, harness.Run(t, command("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=postgres")), 0)
	addr := harness.FreeAddr(t)
	ip, port := harness.SplitAddr(t, addr)
	postgres := harness.Start(t, command("postgres", "-F", "-h", ip, "-p", fmt.Sprint(port), "-k", "", "--cluster_name="+name))
	t.Cleanup(func() {
		if postgres.Running() {
			postgres.Stop() // so that it frees its shared memory
		}
	})
	postgres.WaitLog("ready to accept connections")
	return postgres, addr
}
