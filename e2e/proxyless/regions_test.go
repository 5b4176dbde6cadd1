package proxyless

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

func TestGoFailsOverToAnotherRegion(t *testing.T) {
	t.Parallel()
	scenario.RunFailover(t, startCaller)
}
