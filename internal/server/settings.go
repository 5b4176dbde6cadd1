package server

import (
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/registry"
)

// registryOptions are the registry's share of the settings.
func registryOptions(s config.Settings) registry.Options {
	options := registry.Options{
		SweepInterval: s.SweepInterval,
		MaxInstances:  s.MaxInstances,
		Preservation: registry.Preservation{
			Enabled:   s.SelfPreservation,
			MinLeases: s.SelfPreservationMinLeases,
			Share:     s.SelfPreservationShare,
			Window:    s.SelfPreservationWindow,
			ShortHold: s.SelfPreservationShortHold,
			LongHold:  s.SelfPreservationLongHold,
		},
	}
	if s.ServiceNames == config.ByApp {
		options.Naming = registry.ByApp
	}
	return options
}
