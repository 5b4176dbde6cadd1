package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Instance is a registration. Only App and Addr are required.
type Instance struct {
	App      string
	Addr     string // IP and port
	ID       string // Addr by default
	VIP      string // App by default
	Status   string // UP by default
	Metadata map[string]string
	Interval time.Duration  // between heartbeats, in whole seconds; 30 s by default
	Duration time.Duration  // of the lease, in whole seconds; 90 s by default
	Fields   map[string]any // replace fields of the JSON document; nil removes one
}

func (i Instance) withDefaults() Instance {
	i.ID = cmp.Or(i.ID, i.Addr)
	i.VIP = cmp.Or(i.VIP, i.App)
	i.Status = cmp.Or(i.Status, "UP")
	i.Interval = cmp.Or(i.Interval, 30*time.Second)
	i.Duration = cmp.Or(i.Duration, 90*time.Second)
	return i
}

// AppPath returns the path that the instance registers at, below the Eureka URL.
func (i Instance) AppPath() string { return "apps/" + url.PathEscape(i.App) }

// Path returns the instance's own path below the Eureka URL.
func (i Instance) Path() string { return i.AppPath() + "/" + url.PathEscape(i.withDefaults().ID) }

// JSON returns the registration's body, stamped with the present time.
func (i Instance) JSON(t T) string {
	t.Helper()
	i = i.withDefaults()
	ip, port := SplitAddr(t, i.Addr)
	fields := map[string]any{
		"instanceId":         i.ID,
		"app":                i.App,
		"hostName":           ip,
		"ipAddr":             ip,
		"vipAddress":         i.VIP,
		"status":             i.Status,
		"port":               map[string]any{"$": port, "@enabled": "true"},
		"securePort":         map[string]any{"$": 443, "@enabled": "false"},
		"dataCenterInfo":     map[string]any{"@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo", "name": "MyOwn"},
		"leaseInfo":          map[string]any{"renewalIntervalInSecs": int(i.Interval.Seconds()), "durationInSecs": int(i.Duration.Seconds())},
		"lastDirtyTimestamp": strconv.FormatInt(time.Now().UnixMilli(), 10),
	}
	if i.Metadata != nil {
		fields["metadata"] = i.Metadata
	}
	maps.Copy(fields, i.Fields)
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	body, err := json.Marshal(map[string]any{"instance": fields})
	Must(t, err)
	return string(body)
}

// Eureka is a small client of any Eureka server.
type Eureka struct {
	URLs   []string    // like http://user:password@127.0.0.1:8761/eureka/, tried in order
	Header http.Header // sent with every request
	Client *http.Client

	t T
}

// NewEureka returns a client of the given servers.
func NewEureka(t T, urls ...string) *Eureka {
	return &Eureka{URLs: urls, Header: http.Header{}, t: t}
}

// Do sends a JSON request to a path such as "apps/ORDERS", moving to the next
// server after an error or a 5xx.
func (e *Eureka) Do(method, path, body string) Reply {
	header := http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	maps.Copy(header, e.Header)
	var reply Reply
	for _, base := range e.URLs {
		target := strings.TrimSuffix(base, "/") + "/" + path
		reply = Request{Method: method, URL: target, Header: header, Body: body, Client: e.Client}.Send()
		if reply.Err == nil && reply.Status < http.StatusInternalServerError {
			break
		}
	}
	return reply
}

// Post registers an instance once, with no heartbeats, and returns the reply.
func (e *Eureka) Post(instance Instance) Reply {
	return e.Do(http.MethodPost, instance.AppPath(), instance.JSON(e.t))
}

// Listed is an instance as a server reports it.
type Listed struct {
	ID       string `json:"instanceId"`
	App      string
	Status   string
	HostName string
	IPAddr   string
	VIP      string `json:"vipAddress"`
	Port     struct {
		Number int `json:"$"`
	}
	Metadata map[string]string
}

// List fetches a list, such as "apps/delta", and returns its instances and its hash.
func List[Instance any](e *Eureka, path string) (instances []Instance, hash string, err error) {
	var list struct {
		Applications struct {
			Hash        string `json:"apps__hashcode"`
			Application []struct{ Instance []Instance }
		}
	}
	err = e.Do(http.MethodGet, path, "").JSON(&list)
	for _, app := range list.Applications.Application {
		instances = append(instances, app.Instance...)
	}
	return instances, list.Applications.Hash, err
}

// Instances returns the whole registry by instance id.
func (e *Eureka) Instances() (map[string]Listed, error) {
	list, _, err := List[Listed](e, "apps")
	instances := map[string]Listed{}
	for _, instance := range list {
		instances[instance.ID] = instance
	}
	return instances, err
}

// Absent is the status of an instance that is not registered.
const Absent = ""

// HasStatus returns nil if the server lists an instance with the status.
func (e *Eureka) HasStatus(id, status string) error {
	instances, err := e.Instances()
	if got := instances[id].Status; err == nil && got != status {
		return fmt.Errorf("instance %s has status %q, want %q", id, got, status)
	}
	return err
}
