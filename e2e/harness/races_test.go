package harness_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const racyProgram = `package main

import "time"

var shared int

func main() {
	go func() { shared++ }()
	time.Sleep(100 * time.Millisecond)
	shared++
	time.Sleep(100 * time.Millisecond)
	println("raced")
	time.Sleep(time.Hour)
}
`

// errorsKept is a Session that keeps its errors to itself.
type errorsKept struct {
	harness.Session
	text string
}

func (e *errorsKept) Errorf(format string, args ...any) { e.text += fmt.Sprintf(format, args...) }

func TestARaceInAChildThatIsKilledFailsTheTest(t *testing.T) {
	dir := filepath.Dir(harness.WriteFile(t, "main.go", racyProgram))
	harness.Must(t, harness.Exec(dir, "go", "build", "-race", "-o", "racy", "main.go"))
	var inner errorsKept
	child := harness.Start(&inner, harness.Command{Path: filepath.Join(dir, "racy")})
	child.WaitLog("raced")
	child.Kill()
	inner.Close()
	harness.Must(t, harness.Contains(inner.text, "DATA RACE", "main.go"))
}
