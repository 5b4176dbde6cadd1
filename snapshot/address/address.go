// Package address decides which names and addresses traffic may be sent to.
package address

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const maxNameLength = 253

// NameRule says in words what IsName accepts.
const NameRule = "letters, digits, '-', '_' and inner dots, 253 at most"

// IsName reports whether a service or host name can stand in a Host header and an xds:/// target.
func IsName(name string) bool {
	if len(name) > maxNameLength {
		return false
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || strings.ContainsFunc(label, outsideName) {
			return false
		}
	}
	return true
}

// CouldBeOutside reports whether a lower-case name could be a host outside the mesh. Any other is always a service's.
func CouldBeOutside(name string) bool { return strings.Contains(name, ".") || name == "localhost" }

func outsideName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// Host is an IP address or a name to look up, in a form that can be compared. The zero Host is neither.
type Host struct {
	IP   netip.Addr
	Name string
}

// ParseHost reads an IP address, with or without brackets, or a host name.
func ParseHost(text string) (Host, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return Host{}, errors.New("is empty")
	}
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")); err == nil {
		// Java appends the interface to an IPv6 address, and that means nothing on another machine.
		return Host{IP: ip.WithZone("").Unmap()}, nil
	}
	name := strings.TrimSuffix(text, ".")
	// A name that ends in a number is a mistyped address, which some resolvers would read as octal.
	if lastLabel := name[strings.LastIndexByte(name, '.')+1:]; !IsName(name) || strings.Trim(lastLabel, "0123456789") == "" {
		return Host{}, fmt.Errorf("%q is neither an IP address nor a host name", text)
	}
	return Host{Name: strings.ToLower(name)}, nil
}

// ParseHostPort reads host:port.
func ParseHostPort(text string) (Host, uint16, error) {
	hostText, portText, err := net.SplitHostPort(strings.TrimSpace(text))
	if err != nil || hostText == "" {
		return Host{}, 0, fmt.Errorf("%q is not host:port", text)
	}
	port, ok := ParsePort(portText)
	if !ok {
		return Host{}, 0, fmt.Errorf("%q is not a port from 1 to 65535", portText)
	}
	host, err := ParseHost(hostText)
	return host, port, err
}

// ParsePort reads a port that can be dialled.
func ParsePort(text string) (uint16, bool) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	return uint16(port), err == nil && port > 0
}

func (h Host) String() string {
	if h.IP.IsValid() {
		return h.IP.String()
	}
	return h.Name
}

// WithPort returns host:port.
func (h Host) WithPort(port uint16) string {
	return net.JoinHostPort(h.String(), strconv.Itoa(int(port)))
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	broadcast   = netip.MustParseAddr("255.255.255.255")
)

// Check says why an address must not be an endpoint, if so. registrant is the IP address of the host that
// supplied it, and is empty for this one.
func Check(ip netip.Addr, registrant string) error {
	switch ip = ip.Unmap(); {
	case ip.IsUnspecified() || thisNetwork.Contains(ip):
		return fmt.Errorf("%s is an unspecified address", ip)
	case ip.IsLinkLocalUnicast():
		return fmt.Errorf("%s is a link-local address", ip)
	case ip.IsMulticast() || ip == broadcast:
		return fmt.Errorf("%s is a multicast or broadcast address", ip)
	case ip.IsLoopback() && registrant != "":
		if from, _ := ParseHost(registrant); !from.IP.IsLoopback() {
			return fmt.Errorf("%s is a loopback address registered from another host, %s", ip, registrant)
		}
	}
	return nil
}
