package config

import (
	"slices"
	"strings"
	"testing"
)

func TestEtcdSettingsThatMakeNoSenseAreRefused(t *testing.T) {
	plain := []string{"http://127.0.0.1:2379"}
	for want, given := range map[string]EtcdSettings{
		"etcd: is needed":                   {EtcdPrefix: "/staging"},
		"etcd: takes no credentials":        {Etcd: []string{"http://root:secret@127.0.0.1:2379"}},
		"etcd: must be a URL with a port":   {Etcd: []string{"http://127.0.0.1:2379/v3"}},
		"etcd: must be all http or all":     {Etcd: []string{"127.0.0.1:2379", "https://127.0.0.2:2379"}},
		"etcd: must be https":               {Etcd: plain, EtcdCA: "ca.pem"},
		"etcd-cert: and etcd-key":           {Etcd: []string{"https://127.0.0.1:2379"}, EtcdCert: "cert.pem"},
		"etcd-user: and etcd-password-file": {Etcd: plain, EtcdUser: "rollcall"},
		"etcd-history: must be at least":    {Etcd: plain, EtcdHistory: 1},
		"advertise-url: must be a URL":      {Etcd: plain, AdvertiseURL: "http://ops:secret@127.0.0.1:8761"},
	} {
		var got []string
		Settings{EtcdSettings: given}.validateEtcd(func(message string, path ...string) { got = append(got, path[0]+": "+message) })
		if len(got) != 1 || !strings.HasPrefix(got[0], want) || strings.Contains(got[0], "secret") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEtcdEndpointsAreTakenAsPeopleTypeThem(t *testing.T) {
	settings := Settings{EtcdSettings: EtcdSettings{Etcd: []string{"127.0.0.1:2379", "HTTP://localhost:2379/", "[::1]:2379"}}}
	settings.validateEtcd(func(message string, _ ...string) { t.Error(message) })
	want := []string{"http://127.0.0.1:2379", "http://localhost:2379", "http://[::1]:2379"}
	if got := settings.EtcdEndpoints(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
