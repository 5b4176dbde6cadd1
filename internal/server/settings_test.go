package server

import (
	"reflect"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Config imports none of the packages that it configures, so it repeats the defaults that their own tests run with.
func TestTheDefaultSettingsAreThoseOfTheParts(t *testing.T) {
	settings := config.Defaults()
	want := registry.Options{MaxInstances: registry.DefaultMaxInstances, Preservation: registry.DefaultPreservation()}
	if got := registryOptions(settings); !reflect.DeepEqual(got, want) || settings.WarmUp != readiness.DefaultLimit {
		t.Errorf("the defaults are %+v with a warm-up of %v, want %+v and %v", got, settings.WarmUp, want, readiness.DefaultLimit)
	}
}
