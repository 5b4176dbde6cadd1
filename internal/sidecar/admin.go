package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// admin is a client of one Envoy's admin port.
type admin struct {
	addr   netip.AddrPort
	nodeID string
}

// adminClient ignores the proxy variables.
var adminClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 5 * time.Second}

func (a admin) call(method, path string) (string, error) {
	request, err := http.NewRequest(method, "http://"+a.addr.String()+path, nil)
	if err != nil {
		return "", err
	}
	response, err := adminClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s", path, response.Status)
	}
	return string(body), err
}

// state reports whether Envoy has its first configuration, and which listeners it has opened. It calls itself ready
// even if it could open none.
func (a admin) state() (configured bool, listeners map[string]bool) {
	if _, err := a.call(http.MethodGet, "/ready"); err != nil || a.checkIdentity() != nil {
		return false, nil
	}
	list, err := a.call(http.MethodGet, "/listeners")
	listeners = map[string]bool{}
	for line := range strings.Lines(list) {
		name, _, _ := strings.Cut(line, "::")
		listeners[name] = true
	}
	return err == nil, listeners
}

// hasReloaded returns nil once Envoy has taken in the files that have just been replaced. Its main thread handles
// both file events and admin requests, and so has finished with the event before it starts on a second request.
// An Envoy that is not running will read the files when it starts.
func (a admin) hasReloaded(context.Context) error {
	for range 2 {
		if _, err := a.call(http.MethodGet, "/server_info"); err != nil && !errors.Is(err, syscall.ECONNREFUSED) {
			return err
		}
	}
	return nil
}

// checkIdentity fails if another program has the port, as one can while Envoy is down.
func (a admin) checkIdentity() error {
	info, err := a.call(http.MethodGet, "/server_info")
	var server struct{ Node struct{ ID string } }
	if err == nil && (json.Unmarshal([]byte(info), &server) != nil || server.Node.ID != a.nodeID) {
		return fmt.Errorf("another program has %s", a.addr)
	}
	return err
}

// change posts to each path in turn.
func (a admin) change(paths ...string) error {
	err := a.checkIdentity()
	for _, path := range paths {
		if err == nil {
			_, err = a.call(http.MethodPost, path)
		}
	}
	return err
}

// refuseNewCalls has Envoy close each open connection after its next reply, and accept no more.
func (a admin) refuseNewCalls() error { return a.change("/healthcheck/fail", "/drain_listeners") }

// silenceWarnings is for the end, when Envoy would warn of the signal and of losing its stream to Rollcall.
func (a admin) silenceWarnings() { _ = a.change("/logging?level=error") } // it may be down already

const activityGauges = `^(http|listener)\..*\.downstream_(rq_active|cx_active|cx_tx_bytes_buffered)$`

// busy reports whether a request is unanswered, a reply is partly sent, or a plain TCP connection is open.
func (a admin) busy() (bool, error) {
	stats, err := a.call(http.MethodGet, "/stats?usedonly&type=Gauges&filter="+url.QueryEscape(activityGauges))
	tcpConnections := 0
	for line := range strings.Lines(stats) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch value, _ := strconv.Atoi(text); {
		case value == 0, strings.Contains(name, ".admin."), strings.Contains(name, ".worker_"):
		case !strings.HasSuffix(name, "cx_active"):
			return true, nil
		case strings.HasPrefix(name, "listener."):
			tcpConnections += value
		default:
			tcpConnections -= value
		}
	}
	return tcpConnections > 0, err
}

// dialled returns the clusters that have had a connection for a call. Statistics would not keep the dots in their names.
func (a admin) dialled() (clusters []string) {
	hosts, _ := a.call(http.MethodGet, "/clusters") // an Envoy that does not answer has nothing to tell
	for line := range strings.Lines(hosts) {
		if _, count, found := strings.Cut(line, "::cx_total::"); found && count != "0\n" {
			name, _, _ := strings.Cut(line, "::")
			clusters = append(clusters, name)
		}
	}
	return slices.Compact(clusters)
}
