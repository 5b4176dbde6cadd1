// Package seed makes randomised tests repeatable. One environment variable, RAPID_SEED, chooses the cases of them
// all: the rapid library reads it too.
package seed

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
)

// Value returns $RAPID_SEED, or 1 if it is not set. It panics if that is not a number.
func Value() uint64 {
	value, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 0, 64)
	if err != nil {
		panic(fmt.Errorf("RAPID_SEED: %w", err))
	}
	return value
}

// Rand returns a generator that depends only on Value and on run. A test that makes many runs numbers them from 0.
func Rand(run uint64) *rand.Rand { return rand.New(rand.NewPCG(Value(), run)) }
