package server

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/registry/backend/store"
)

func TestWhoWarmsUpFromTheStart(t *testing.T) {
	for name, test := range map[string]struct {
		restored   store.Restored
		onLoopback bool
	}{
		"a new store":            {store.Restored{}, false},
		"a store that was empty": {store.Restored{Complete: true}, false},
		"all leases dropped":     {store.Restored{Dropped: 9}, false},
		"only long leases left":  {store.Restored{Instances: 1, Dropped: 8}, false},
		"stopped while filling":  {store.Restored{Instances: 4}, true},
	} {
		if doubt(test.restored, false) == "" {
			t.Errorf("%s: served at once beyond loopback", name)
		}
		if because := doubt(test.restored, true); (because != "") != test.onLoopback {
			t.Errorf("%s: on loopback the reason to warm up is %q", name, because)
		}
	}
}
