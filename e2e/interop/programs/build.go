//go:build interop

// Package programs builds and launches the real programs that Rollcall has to
// work with: a Spring Cloud Eureka server, and services that use each common
// Eureka client. Their sources are in the folders below. Each is built once into
// .tools, under a name that holds a hash of its sources, and stays on loopback.
package programs

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// source returns the path of one of this package's programs.
func source(t harness.T, elem ...string) string {
	t.Helper()
	return harness.Root(t, "e2e", "interop", "programs", filepath.Join(elem...))
}

// fingerprint hashes a build's settings and every file at or below paths.
func fingerprint(t harness.T, settings any, paths ...string) string {
	t.Helper()
	hash := sha256.New()
	fmt.Fprint(hash, settings)
	for _, path := range paths {
		harness.Must(t, filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(file)
			fmt.Fprintf(hash, "%s %d %s", entry.Name(), len(text), text)
			return err
		}))
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil))
}

// BuildPython installs dir/requirements.txt, which must pin every package, into
// a virtual environment and checks dir's programs with mypy --strict. It returns
// the environment's interpreter.
func BuildPython(t harness.T, name, dir string) string {
	t.Helper()
	mypy := source(t, "mypy")
	checker := harness.Install(t, "mypy-"+fingerprint(t, nil, mypy), func(into string) error {
		return createVirtualenv(into, mypy)
	})
	return interpreter(harness.Install(t, name+"-"+fingerprint(t, nil, dir, mypy), func(into string) error {
		if err := createVirtualenv(into, dir); err != nil {
			return err
		}
		return harness.Exec(dir, interpreter(checker), "-m", "mypy", "--strict", "--follow-untyped-imports",
			"--python-executable", interpreter(into), "--cache-dir", os.DevNull, ".")
	}))
}

func createVirtualenv(into, project string) error {
	// Borrowing the system's pip saves copying it into each environment.
	if err := harness.Exec(into, "python3", "-m", "venv", "--without-pip", "."); err != nil {
		return err
	}
	return harness.Exec(project, "python3", "-m", "pip", "--python", interpreter(into),
		"install", "--no-deps", "-r", "requirements.txt")
}

func interpreter(virtualenv string) string { return filepath.Join(virtualenv, "bin", "python") }

// BuildNode copies the TypeScript package in dir, installs what its lock file
// pins, and compiles it with its own tsc. It returns the copy, where main.ts has
// become main.js.
func BuildNode(t harness.T, name, dir string) string {
	t.Helper()
	return harness.Install(t, name+"-"+fingerprint(t, nil, dir), func(into string) error {
		if err := os.CopyFS(into, os.DirFS(dir)); err != nil {
			return err
		}
		if err := harness.Exec(into, "npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"); err != nil {
			return err
		}
		return harness.Exec(into, filepath.Join(into, "node_modules", ".bin", "tsc"), "--strict")
	})
}

// BuildGo vets and builds the Go module in dir and returns its program.
func BuildGo(t harness.T, name, dir string) string {
	t.Helper()
	return filepath.Join(harness.Install(t, name+"-"+fingerprint(t, nil, dir), func(into string) error {
		if err := harness.Exec(dir, "go", "vet", "."); err != nil {
			return err
		}
		return harness.Exec(dir, "go", "build", "-buildvcs=false", "-o", filepath.Join(into, name), ".")
	}), name)
}
