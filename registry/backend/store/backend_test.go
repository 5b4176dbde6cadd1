package store

import "testing"

func TestOnlyACompleteStoreWithInstancesIsBeyondDoubt(t *testing.T) {
	for name, test := range map[string]struct {
		restored         Restored
		doubted, partial bool
	}{
		"a whole fleet":          {Restored{Complete: true, Instances: 4}, false, false},
		"a new store":            {Restored{}, true, false},
		"a store that was empty": {Restored{Complete: true}, true, false},
		"all leases dropped":     {Restored{Dropped: 9}, true, false},
		"only long leases left":  {Restored{Instances: 1, Dropped: 8}, true, false},
		"stopped while filling":  {Restored{Instances: 4}, true, true},
	} {
		if doubt := test.restored.doubt(); (doubt.Reason != "") != test.doubted || doubt.Partial != test.partial {
			t.Errorf("%s: the doubt is %+v", name, doubt)
		}
	}
}
