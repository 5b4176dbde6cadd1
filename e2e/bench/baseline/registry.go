package main

import (
	"encoding/json"
	"log"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
)

type member struct {
	zone     string
	endpoint *endpointv3.LbEndpoint
}

// registry is the least that can take Eureka's registrations and cancels.
type registry struct {
	wake chan struct{}

	mu       sync.Mutex
	services map[string]map[string]*member
	dirty    map[string]bool
}

func serveRegistry(publish publisher) http.Handler {
	r := &registry{wake: make(chan struct{}, 1), services: map[string]map[string]*member{}, dirty: map[string]bool{}}
	go func() {
		for range r.wake {
			if err := publish(r.takeChanged()); err != nil {
				log.Fatal(err)
			}
		}
	}()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /eureka/apps/{app}", r.register)
	mux.HandleFunc("DELETE /eureka/apps/{app}/{id}", func(_ http.ResponseWriter, request *http.Request) {
		r.set(request.PathValue("app"), request.PathValue("id"), nil)
	})
	return mux
}

func (r *registry) register(w http.ResponseWriter, request *http.Request) {
	var body struct {
		Instance struct {
			InstanceID, IPAddr, HostName string
			Port                         struct {
				Number uint32 `json:"$"`
			}
			Metadata struct{ Zone string }
		}
	}
	if err := json.NewDecoder(request.Body).Decode(&body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	sent := body.Instance
	socket := &corev3.SocketAddress{Address: sent.IPAddr, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: sent.Port.Number}}
	endpoint := &endpointv3.Endpoint{Hostname: sent.HostName, Address: &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: socket}}}
	r.set(request.PathValue("app"), sent.InstanceID, &member{
		zone:     sent.Metadata.Zone,
		endpoint: &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: endpoint}},
	})
	w.WriteHeader(http.StatusNoContent)
}

// set removes the instance if m is nil.
func (r *registry) set(app, id string, m *member) {
	name := strings.ToLower(app)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.services[name] == nil {
		r.services[name] = map[string]*member{}
	}
	if r.services[name][id] = m; m == nil {
		delete(r.services[name], id)
	}
	r.dirty[name] = true
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *registry) takeChanged() map[string]types.Resource {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := map[string]types.Resource{}
	for name := range r.dirty {
		assignment, zones := &endpointv3.ClusterLoadAssignment{ClusterName: name}, map[string]*endpointv3.LocalityLbEndpoints{}
		for _, id := range slices.Sorted(maps.Keys(r.services[name])) {
			m := r.services[name][id]
			if zones[m.zone] == nil {
				zones[m.zone] = &endpointv3.LocalityLbEndpoints{Locality: &corev3.Locality{Zone: m.zone}}
				assignment.Endpoints = append(assignment.Endpoints, zones[m.zone])
			}
			zones[m.zone].LbEndpoints = append(zones[m.zone].LbEndpoints, m.endpoint)
		}
		changed[name] = assignment
	}
	r.dirty = map[string]bool{}
	return changed
}
