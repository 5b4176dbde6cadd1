//go:build race

package harness

// Race reports whether the tests, and so the server that they run, were built with the race detector.
const Race = true
