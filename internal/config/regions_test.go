package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInRegionsAreNamed(t *testing.T) {
	const us = "regions: {us: {url: 'http://us.test'}}\n"
	for text, want := range map[string]string{
		"regions: {us: {apps: [A]}}":                          "regions.us: needs a url",
		"regions: {us: {url: 'u:s3cret@us.test'}}":            "regions.us.url: URL 1: a Eureka URL must look like",
		"regions: {us: {url: 'http://us.test', cert: a}}":     "needs both cert and key",
		"regions: {Local: {url: 'http://us.test'}}":           "cannot be local",
		"regions: {us: {url: 'http://us.test', trust: true}}": "regions.us.trust: needs https",
		"services: {orders: {failover: [us]}}":                "",
		"region: us,eu":                                       "region: must be a name",
		"regions: {us: {url: 'http://a'}, US: {url: a}}":      "is listed twice",
		us + "services: {orders: {failover: [usa]}}":          "services.orders.failover: usa is not listed under regions",
		us + "defaults: {failover: [us, US]}":                 "US is listed twice",
		us + "region: eu\ndefaults: {failover: [EU, US]}":     "",
		"regions: {us: {url: 'http://a.test,http://b.test'}}": "",
	} {
		s := newSite(t)
		s.write("rollcall.yaml", text)
		if err := s.load(); (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestRegionsStayAsTheyWereAtTheStart(t *testing.T) {
	s := newSite(t)
	s.write("rollcall.yaml", "region: EU\nregions: {eu: {url: 'http://eu.test'}, US: {url: 'http://us.test', ca: us.pem}}")
	s.must(s.load())
	s.write("rollcall.yaml", "region: EU\nregions: {ap: {url: 'http://ap.test'}}")
	current := s.loader.reload()
	if remote := current.RemoteRegions(); len(remote) != 1 || remote["us"].CA != filepath.Join(filepath.Dir(s.loader.sources.Path), "us.pem") {
		t.Errorf("the regions are %v", remote)
	}
	if !strings.Contains(current.Problems.Error(), "regions: "+needsRestart) {
		t.Errorf("the problems are %v", current.Problems)
	}
}
