package registry

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
)

// Watch implements workload.Source, under the rules of Follow.
func (r *Registry) Watch(changed func(workload.Change)) (stop func()) {
	return r.Follow(func(entries []*Entry) {
		now := time.Now()
		for _, entry := range entries {
			changed(workload.Change{Key: entry.Key, Workload: entry.workload(), At: now})
		}
	}, func(event Event) {
		if event.After != nil {
			changed(workload.Change{Key: event.After.Key, Workload: event.After.workload(), At: event.At})
		} else if event.Before != nil {
			changed(workload.Change{Key: event.Before.Key, At: event.At})
		}
	})
}

func (e *Entry) workload() *workload.Workload {
	w := &workload.Workload{
		Key: e.Key, Services: e.Services, Labels: e.Metadata, Zone: e.Zone(), Address: e.IPAddr, HostName: e.HostName,
		Registrant: e.Registrant, Since: e.RegisteredAt.UnixNano(), SharesPortWith: e.SharesPortWith,
		TLS: e.SecurePort.Enabled, Up: e.Status == Up, Drained: e.Override == OutOfService,
		Imported: e.Imported != "",
	}
	port, scheme := e.Port, "http://"
	if w.TLS {
		port, scheme = e.SecurePort, "https://"
	}
	for _, url := range [...]string{e.HealthCheckURL, e.SecureHealthCheckURL} {
		if strings.HasPrefix(url, scheme) {
			w.HealthURL = url
		}
	}
	if port.Enabled && port.Number > 0 && port.Number <= math.MaxUint16 {
		w.Port = uint16(port.Number)
	}
	switch {
	case !w.Up:
		w.Unfit = "its status is " + string(e.Status)
	case !port.Enabled:
		w.Unfit = "neither its port nor its secure port is enabled"
	case w.Port == 0:
		w.Unfit = fmt.Sprintf("its port, %d, is not from 1 to 65535", port.Number)
	}
	if e.InDoubt() {
		w.Doubt = "its heartbeats have stopped"
	}
	return w
}
