package policy

import (
	"cmp"
	"reflect"
	"runtime"
	"time"
)

// noLimit is far above real use. Envoy's own 1,024 is within reach of a service that holds streams open.
const noLimit = 100_000

var builtIn = Settings{
	Balancing:      LeastRequest,
	Protocol:       SameAsCaller,
	Address:        ByIPAddr,
	MTLS:           Permissive,
	SubsetFallback: new(true),
	Zones:          Zones{Mode: PreferZone, SpillBelow: new(50)},
	Timeouts: Timeouts{
		// A dead machine drops packets instead of refusing them, so this is what a caller waits before a retry.
		Connect:        new(time.Second),
		Request:        new(time.Duration(0)),
		PerTry:         new(time.Duration(0)),
		Idle:           new(time.Hour),
		Unacknowledged: new(defaultUnacknowledged()),
		// Gunicorn closes after 2 s, and a request that crosses their close cannot safely be retried.
		IdleConnection: new(time.Second),
	},
	Retries: Retries{
		NoResponse: new(false),
		Methods:    []string{"GET", "HEAD", "OPTIONS"},
	},
	Limits:   Limits{Connections: new(noLimit), Requests: new(noLimit), Pending: new(noLimit)},
	Outliers: Outliers{ConnectFailures: new(2), ServerErrors: new(5), EjectFor: new(10 * time.Second)},
	TLS:      UpstreamTLS{CAFile: "/etc/ssl/certs/ca-certificates.crt"},
}

// defaultUnacknowledged is off on a developer's Mac, whose Envoy would fail to set Linux's socket option and then
// could not connect at all. A proxy does not say what it runs on.
func defaultUnacknowledged() time.Duration {
	if runtime.GOOS != "linux" {
		return 0
	}
	return 20 * time.Second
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
	settings.Retries = overlay(settings.Retries.defaultPace(), settings.Retries)
	settings.Outliers.MaxPercent = cmp.Or(settings.Outliers.MaxPercent, new(settings.defaultMaxEjected()))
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

// QuickBackoff is the default where only requests that reached no instance are retried.
const QuickBackoff = 2 * time.Millisecond

// defaultPace has many quick retries while they cost instances nothing: once half are ejected, only retries get past
// the other dead ones. Retries that repeat requests multiply the load on a service that is failing.
func (r Retries) defaultPace() Retries {
	if len(r.Statuses) > 0 || *r.NoResponse || len(r.GRPCStatuses) > 0 {
		return Retries{Count: new(3), Backoff: new(10 * time.Millisecond)}
	}
	return Retries{Count: new(10), Backoff: new(QuickBackoff)}
}

// defaultMaxEjected keeps a path that fails everywhere from ejecting all but one instance. Over TCP only failed
// connections eject, and a retry cannot avoid an instance that is not ejected.
func (s Settings) defaultMaxEjected() int {
	if s.Protocol == TCP {
		return 100
	}
	return 50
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
