// Package diff compares what two Eureka servers list.
package diff

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Difference is one field of one instance. An instance that one side lacks differs in the field "instance".
type Difference struct {
	registry.Key
	Field  string `json:"field"`
	First  string `json:"first"`
	Second string `json:"second"`
}

const absent = "(absent)"

// field is something that a caller or a proxy acts on. Timestamps are left out, since each server sets its own.
type field struct {
	name string
	read func(codec.Decoded) string
	// private fields can hold passwords.
	private bool
}

var fields = []field{
	{name: "status", read: func(d codec.Decoded) string { return string(d.Instance.Status) }},
	{name: "overriddenStatus", read: func(d codec.Decoded) string { return string(d.Override) }},
	{name: "hostName", read: func(d codec.Decoded) string { return d.Instance.HostName }},
	{name: "ipAddr", read: func(d codec.Decoded) string { return d.Instance.IPAddr }},
	{name: "port", read: func(d codec.Decoded) string { return portText(d.Instance.Port) }},
	{name: "securePort", read: func(d codec.Decoded) string { return portText(d.Instance.SecurePort) }},
	{name: "vipAddress", read: func(d codec.Decoded) string { return d.Instance.VIPAddress }},
	{name: "secureVipAddress", read: func(d codec.Decoded) string { return d.Instance.SecureVIPAddress }},
	{name: "appGroupName", read: func(d codec.Decoded) string { return strings.ToUpper(d.Instance.AppGroupName) }},
	{name: "asgName", read: func(d codec.Decoded) string { return d.Instance.ASGName }},
	{name: "dataCenterInfo", read: func(d codec.Decoded) string { return d.Instance.DataCenter.Name }},
	{name: "availability-zone", read: func(d codec.Decoded) string { return d.Instance.DataCenter.Metadata.Get("availability-zone") }},
	{name: "homePageUrl", private: true, read: func(d codec.Decoded) string { return d.Instance.HomePageURL }},
	{name: "statusPageUrl", private: true, read: func(d codec.Decoded) string { return d.Instance.StatusPageURL }},
	{name: "healthCheckUrl", private: true, read: func(d codec.Decoded) string { return d.Instance.HealthCheckURL }},
	{name: "secureHealthCheckUrl", private: true, read: func(d codec.Decoded) string { return d.Instance.SecureHealthCheckURL }},
}

func portText(port registry.Port) string {
	if !port.Enabled {
		return ""
	}
	return strconv.Itoa(port.Number)
}

// Lists returns the differences in order of instance. It shows no value of metadata or of a URL.
func Lists(first, second []codec.Decoded) []Difference {
	differences := []Difference{}
	unmatched := make(map[registry.Key]codec.Decoded, len(second))
	for _, b := range second {
		unmatched[b.Instance.Key] = b
	}
	for _, a := range first {
		if b, found := unmatched[a.Instance.Key]; found {
			differences = appendFields(differences, a, b)
		} else {
			differences = append(differences, Difference{a.Instance.Key, "instance", string(a.Instance.Status), absent})
		}
		delete(unmatched, a.Instance.Key)
	}
	for key, b := range unmatched {
		differences = append(differences, Difference{key, "instance", absent, string(b.Instance.Status)})
	}
	slices.SortFunc(differences, compare)
	return differences
}

func compare(a, b Difference) int {
	return cmp.Or(a.Compare(b.Key), cmp.Compare(a.Field, b.Field))
}

func appendFields(differences []Difference, a, b codec.Decoded) []Difference {
	note := func(name, first, second string, private bool) {
		if first != second {
			differences = append(differences, Difference{a.Instance.Key, name, shown(first, private), shown(second, private)})
		}
	}
	for _, f := range fields {
		note(f.name, f.read(a), f.read(b), f.private)
	}
	keys := maps.Collect(a.Instance.Metadata.All)
	maps.Insert(keys, b.Instance.Metadata.All)
	for key := range keys {
		note("metadata."+key, a.Instance.Metadata.Get(key), b.Instance.Metadata.Get(key), true)
	}
	return differences
}

func shown(value string, private bool) string {
	switch {
	case value == "":
		return absent
	case private:
		return "(set)"
	}
	return fmt.Sprintf("%.200s", value)
}

// lasting returns those of the latest differences that an earlier comparison found too. In a busy fleet one server
// is always a little behind the other, though never on the same instance for long.
func lasting(earlier, latest []Difference) []Difference {
	return slices.DeleteFunc(latest, func(d Difference) bool {
		_, found := slices.BinarySearchFunc(earlier, d, compare)
		return !found
	})
}
