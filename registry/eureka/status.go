package eureka

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Replica is a peer as the status route shows it. Its URL holds no credentials.
type Replica struct {
	URL       string
	Available bool
}

func (h *Handler) readStatus(w http.ResponseWriter, r *http.Request) error {
	style := codec.Style{Format: acceptedFormat(r)}
	send(w, style.Format, style.AppendStatus(nil, generalStats(time.Since(h.started)), h.replicaStats(), h.self(r)))
	return nil
}

func generalStats(uptime time.Duration) map[string]string {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(memory)
	total, used := memory[0].Value.Uint64(), memory[1].Value.Uint64()
	hours := int(uptime.Hours())
	clock := fmt.Sprintf("%02d:%02d", hours%24, int(uptime.Minutes())%60)
	if days := hours / 24; days == 1 {
		clock = "1 day " + clock
	} else if days > 1 {
		clock = fmt.Sprintf("%d days %s", days, clock)
	}
	return map[string]string{
		"num-of-cpus":          strconv.Itoa(runtime.GOMAXPROCS(0)),
		"total-avail-memory":   fmt.Sprintf("%dmb", total>>20),
		"current-memory-usage": fmt.Sprintf("%dmb (%d%%)", used>>20, 100*used/total),
		"server-uptime":        clock,
	}
}

func (h *Handler) replicaStats() map[string]string {
	var registered []string
	available, unavailable := "", ""
	if h.opts.Replicas != nil {
		for _, replica := range h.opts.Replicas() {
			registered = append(registered, replica.URL)
			if replica.Available {
				available += replica.URL + ","
			} else {
				unavailable += replica.URL + ","
			}
		}
	}
	return map[string]string{
		"registered-replicas":  strings.Join(registered, ", "),
		"available-replicas":   available,
		"unavailable-replicas": unavailable,
	}
}

// self describes this server as an instance, at the address on which the request reached it.
func (h *Handler) self(r *http.Request) codec.Item {
	instance := &registry.Instance{Key: registry.Key{App: "ROLLCALL"}, CountryID: 1, LastDirty: h.started.UnixMilli()}
	if addr, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		local, _ := netip.ParseAddrPort(addr.String()) // the port is TCP, but its addresses come wrapped
		instance.ID, instance.HostName, instance.IPAddr = local.String(), local.Addr().String(), local.Addr().String()
		instance.Port = registry.Port{Number: int(local.Port()), Enabled: r.TLS == nil}
		instance.SecurePort = registry.Port{Number: int(local.Port()), Enabled: r.TLS != nil}
	}
	entry := &registry.Entry{Instance: instance, Status: registry.Starting, UpdatedAt: h.started}
	if h.opts.Gate.Ready() {
		entry.Status = registry.Up
	}
	return codec.Item{Entry: entry}
}
