package policy

import (
	"reflect"
	"time"
)

// noLimit is far above real use. Envoy's own 1,024 is within reach of a service that holds streams open.
const noLimit = 100_000

var builtIn = Settings{
	Balancing:      RoundRobin,
	Protocol:       SameAsCaller,
	Address:        ByIPAddr,
	SubsetFallback: new(true),
	Zones:          Zones{Mode: PreferZone, SpillBelow: new(50)},
	Timeouts: Timeouts{
		// A dead machine drops packets instead of refusing them, so this is what a caller waits before a retry.
		Connect: new(time.Second),
		Request: new(time.Duration(0)),
		PerTry:  new(time.Duration(0)),
		Idle:    new(time.Hour),
		// Gunicorn closes after 2 s, and a request that crosses their close cannot safely be retried.
		IdleConnection: new(time.Second),
	},
	Retries: Retries{
		Count:      new(3),
		NoResponse: new(false),
		Methods:    []string{"GET", "HEAD", "OPTIONS"},
		Backoff:    new(10 * time.Millisecond),
	},
	Limits:   Limits{Connections: new(noLimit), Requests: new(noLimit), Pending: new(noLimit)},
	Outliers: Outliers{ConnectFailures: new(2), ServerErrors: new(0), EjectFor: new(10 * time.Second), MaxPercent: new(100)},
	TLS:      UpstreamTLS{CAFile: "/etc/ssl/certs/ca-certificates.crt"},
}

var builtInHealthCheck = HealthCheck{
	Enabled:  new(true),
	Interval: new(10 * time.Second),
	Timeout:  new(2 * time.Second),
	Failures: new(2),
}

// effective fills in what own leaves unset, and drops the optional parts that are switched off.
func effective(defaults, own Settings) Settings {
	settings := overlay(overlay(builtIn, defaults), own)
	if settings.HealthCheck != nil {
		check := builtInHealthCheck
		for _, given := range []*HealthCheck{defaults.HealthCheck, own.HealthCheck} {
			if given != nil {
				check.Enabled = builtInHealthCheck.Enabled
				check = overlay(check, *given)
			}
		}
		settings.HealthCheck = nil
		if *check.Enabled {
			settings.HealthCheck = &check
		}
	}
	if settings.Balancing != Hash {
		settings.Hash = nil
	}
	if settings.Balancing == Hash || settings.Balancing == Random {
		settings.SlowStart = nil
	}
	settings.SlowStart = nilIfZero(settings.SlowStart)
	settings.Sticky = nilIfZero(settings.Sticky)
	settings.HintHeader = nilIfZero(settings.HintHeader)
	return settings
}

func nilIfZero[T comparable](value *T) *T {
	var zero T
	if value == nil || *value == zero {
		return nil
	}
	return value
}

// overlay returns base with each field that top sets. Nested structs merge; pointers and slices are replaced whole.
func overlay[T any](base, top T) T {
	overlayFields(reflect.ValueOf(&base).Elem(), reflect.ValueOf(top))
	return base
}

func overlayFields(base, top reflect.Value) {
	for i := range top.NumField() {
		if field := top.Field(i); field.Kind() == reflect.Struct {
			overlayFields(base.Field(i), field)
		} else if !field.IsZero() {
			base.Field(i).Set(field)
		}
	}
}
