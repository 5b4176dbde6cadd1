package registry

import (
	"slices"
	"strings"
)

// Naming chooses the field that names an instance's services.
type Naming uint8

const (
	// ByVIP resolves names as Ribbon and Spring Cloud LoadBalancer do.
	ByVIP Naming = iota
	// ByApp uses the app name alone.
	ByApp
)

// Services returns the sorted, lower-case names that an instance serves.
func (n Naming) Services(instance *Instance) []string {
	var names []string
	if n == ByVIP {
		names = VIPNames(instance.VIPAddress)
	}
	if len(names) == 0 {
		return []string{strings.ToLower(instance.App)}
	}
	return names
}

// VIPNames returns the sorted service names in a VIP list, without ports. A URL names no service.
func VIPNames(list string) []string {
	var names []string
	for vip := range strings.SplitSeq(list, ",") {
		if strings.Contains(vip, "://") {
			continue
		}
		vip = strings.TrimSpace(vip)
		if colon := strings.LastIndexByte(vip, ':'); colon >= 0 && strings.Trim(vip[colon+1:], "0123456789") == "" {
			vip = strings.TrimSpace(vip[:colon])
		}
		if vip != "" {
			names = append(names, strings.ToLower(vip))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
