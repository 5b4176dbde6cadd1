// Command fargo is a service that uses the fargo client. It is a module of its
// own so that Rollcall does not depend on fargo.
//
// Arguments: registry URL, name, port, and "json" to speak JSON instead of XML.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/hudl/fargo"
)

func main() {
	registry, name := os.Args[1], os.Args[2]
	port, err := strconv.Atoi(os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	conn := fargo.NewConn(registry)
	conn.UseJson = slices.Contains(os.Args[4:], "json")
	id := fmt.Sprintf("%s:%d", name, port)

	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) })
	http.HandleFunc("/services/{name}", func(w http.ResponseWriter, r *http.Request) {
		seen, err := instances(&conn, r.PathValue("name"))
		if err == nil {
			err = json.NewEncoder(w).Encode(seen)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
	http.Handle("/via/{port}/{service}", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL = &url.URL{Scheme: "http", Host: "127.0.0.1:" + r.In.PathValue("port"), Path: "/"}
		r.Out.Host = r.In.PathValue("service")
	}})
	go func() { log.Fatal(http.ListenAndServe(fmt.Sprintf("127.0.0.1:%d", port), nil)) }()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	err = stayRegistered(ctx, &conn, &fargo.Instance{
		InstanceId:     id,
		App:            name,
		VipAddress:     name,
		HostName:       "127.0.0.1",
		IPAddr:         "127.0.0.1",
		Port:           port,
		PortEnabled:    true,
		Status:         fargo.UP,
		DataCenterInfo: fargo.DataCenterInfo{Name: fargo.MyOwn},
	})
	if err != nil {
		log.Fatal(err)
	}
}

// stayRegistered is the loop that fargo leaves to its users.
func stayRegistered(ctx context.Context, conn *fargo.EurekaConnection, self *fargo.Instance) error {
	if err := conn.RegisterInstance(self); err != nil {
		return err
	}
	for heartbeat := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return conn.DeregisterInstance(self)
		case <-heartbeat:
		}
		if status, _ := fargo.HTTPResponseStatusCode(conn.HeartBeatInstance(self)); status == http.StatusNotFound {
			if err := conn.ReregisterInstance(self); err != nil {
				return err
			}
		}
	}
}

// instances lists the UP instances of a service.
func instances(conn *fargo.EurekaConnection, service string) ([]map[string]any, error) {
	apps, err := conn.GetApps()
	if err != nil {
		return nil, err
	}
	var seen []map[string]any
	for _, app := range apps {
		for _, i := range app.Instances {
			if i.VipAddress == service && i.Status == fargo.UP {
				seen = append(seen, map[string]any{"id": i.Id(), "host": i.HostName, "port": i.Port, "metadata": i.Metadata.GetMap()})
			}
		}
	}
	return seen, nil
}
