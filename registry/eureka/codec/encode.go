package codec

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// compactAmazonKeys is the Amazon metadata that a compact reply keeps.
var compactAmazonKeys = []string{amazonID, "public-ipv4", "public-hostname", "local-ipv4", "availability-zone"}

func (s Style) writer(buf []byte) writer { return writer{buf: buf, xml: s.Format == XML} }

// AppendInstance appends a document that holds one instance: a registration, or the reply to a read.
func (s Style) AppendInstance(buf []byte, item Item) []byte {
	w := s.writer(buf)
	w.either(`{"instance":`, "")
	w.instance(item, s.Compact)
	w.either("}", "")
	return w.buf
}

// AppendBareInstance appends an instance with no JSON wrapper, as replication batches nest it.
func (s Style) AppendBareInstance(buf []byte, item Item) []byte {
	w := s.writer(buf)
	w.instance(item, s.Compact)
	return w.buf
}

// AppendApplicationStart appends what comes before the items in the document of one app, which must have some.
func (s Style) AppendApplicationStart(buf []byte) []byte {
	w := s.writer(buf)
	w.either(`{"application":`, "")
	return w.buf
}

// AppendApplicationEnd appends what comes after them.
func (s Style) AppendApplicationEnd(buf []byte) []byte {
	w := s.writer(buf)
	w.either("]}}", "</application>")
	return w.buf
}

// AppendList appends a whole list. Each app's items must be adjacent.
func (s Style) AppendList(buf []byte, header Header, items []Item) []byte {
	return s.AppendListEnd(s.AppendItems(s.AppendListStart(buf, header), "", items), len(items) == 0)
}

// AppendListStart appends what comes before a list's items.
func (s Style) AppendListStart(buf []byte, header Header) []byte {
	w := s.writer(buf)
	w.either("{", "")
	w.open("applications", "")
	w.quotedNumber("versions__delta", header.Version)
	w.text("apps__hashcode", header.Hash)
	w.either(`,"application":[`, "")
	return w.buf
}

// AppendItems appends a run of a list's items. previousApp is the app of the item before the run, if there is one.
func (s Style) AppendItems(buf []byte, previousApp string, items []Item) []byte {
	w := s.writer(buf)
	for _, item := range items {
		if item.App == previousApp {
			w.either(",", "")
		} else {
			if previousApp != "" {
				w.either("]},", "</application>")
			}
			w.either("{", "<application>")
			w.text("name", item.App)
			w.either(`,"instance":[`, "")
		}
		w.instance(item, s.Compact)
		previousApp = item.App
	}
	return w.buf
}

// AppendListEnd appends what comes after a list's items.
func (s Style) AppendListEnd(buf []byte, empty bool) []byte {
	w := s.writer(buf)
	if !empty {
		w.either("]}", "</application>")
	}
	w.either("]}}", "</applications>")
	return w.buf
}

// AppendStatus appends the reply of the status route.
func (s Style) AppendStatus(buf []byte, general, application map[string]string, self Item) []byte {
	const root = "com.netflix.eureka.util.StatusInfo"
	w := s.writer(buf)
	w.either("{", "<"+root+">")
	w.open("generalStats", "")
	w.pairs(registry.MetadataOf(general))
	w.close("generalStats")
	w.open("applicationStats", "")
	w.pairs(registry.MetadataOf(application))
	w.close("applicationStats")
	w.open("instanceInfo", "")
	w.allFields(self)
	w.close("instanceInfo")
	w.close(root)
	return w.buf
}

func (w *writer) instance(item Item, compact bool) {
	w.either("{", "<instance>")
	if compact {
		w.compactFields(item)
	} else {
		w.allFields(item)
	}
	w.close("instance")
}

func (w *writer) allFields(item Item) {
	w.text("instanceId", item.ID)
	w.text("hostName", item.HostName)
	w.text("app", item.App)
	w.text("ipAddr", item.IPAddr)
	w.optional("sid", item.SID)
	w.text("status", string(item.Status))
	overrideName := "overriddenStatus"
	if w.xml {
		overrideName = "overriddenstatus"
	}
	w.text(overrideName, string(cmp.Or(item.Override, registry.Unknown)))
	w.ports(item)
	w.number("countryId", int64(item.CountryID))
	w.dataCenter(item.DataCenter)
	w.lease(item)
	if item.Metadata.Len() == 0 {
		w.open("metadata", emptyClass)
	} else {
		w.open("metadata", "")
		w.pairs(item.Metadata)
	}
	w.close("metadata")
	w.optional("appGroupName", item.AppGroupName)
	w.optional("homePageUrl", item.HomePageURL)
	w.optional("statusPageUrl", item.StatusPageURL)
	w.optional("healthCheckUrl", item.HealthCheckURL)
	w.optional("secureHealthCheckUrl", item.SecureHealthCheckURL)
	w.vips(item)
	w.text("isCoordinatingDiscoveryServer", "false")
	w.quotedNumber("lastUpdatedTimestamp", millis(item.UpdatedAt))
	w.quotedNumber("lastDirtyTimestamp", item.LastDirty)
	w.closingFields(item)
}

func (w *writer) compactFields(item Item) {
	center := item.DataCenter
	center.Metadata = center.Metadata.Only(func(name, _ string) bool { return slices.Contains(compactAmazonKeys, name) })
	w.text("instanceId", item.ID)
	w.text("app", item.App)
	w.text("ipAddr", item.IPAddr)
	w.vips(item)
	w.dataCenter(center)
	w.text("hostName", item.HostName)
	w.text("status", string(item.Status))
	w.number("lastUpdatedTimestamp", millis(item.UpdatedAt))
	w.closingFields(item)
	w.ports(item)
}

func (w *writer) closingFields(item Item) {
	w.text("actionType", string(cmp.Or(item.Action, Added)))
	w.optional("asgName", item.ASGName)
}

func (w *writer) ports(item Item) {
	w.port("port", item.Port)
	w.port("securePort", item.SecurePort)
}

func (w *writer) vips(item Item) {
	w.optional("vipAddress", item.VIPAddress)
	w.optional("secureVipAddress", item.SecureVIPAddress)
}

func (w *writer) port(name string, port registry.Port) {
	enabled := strconv.FormatBool(port.Enabled)
	w.open(name, "")
	if w.xml {
		w.attribute("enabled", enabled)
		w.buf = strconv.AppendInt(w.buf, int64(port.Number), 10)
	} else {
		w.number("$", int64(port.Number))
		w.text("@enabled", enabled)
	}
	w.close(name)
}

func (w *writer) dataCenter(center registry.DataCenter) {
	if center.Name != amazon {
		w.open("dataCenterInfo", defaultClass)
		w.text("name", cmp.Or(center.Name, "MyOwn"))
	} else {
		w.open("dataCenterInfo", amazonClass)
		w.text("name", amazon)
		// Java's StringInterningAmazonInfoBuilder loses its place unless metadata is present and last.
		w.open("metadata", "")
		w.pairs(center.Metadata)
		w.close("metadata")
	}
	w.close("dataCenterInfo")
}

func (w *writer) lease(item Item) {
	w.open("leaseInfo", "")
	w.number("renewalIntervalInSecs", seconds(cmp.Or(item.RenewalInterval, registry.DefaultRenewalInterval)))
	w.number("durationInSecs", seconds(cmp.Or(item.LeaseDuration, registry.DefaultLeaseDuration)))
	w.number("registrationTimestamp", millis(item.RegisteredAt))
	w.number("lastRenewalTimestamp", millis(item.RenewedAt()))
	var ended time.Time
	if item.Action == Deleted {
		ended = item.ChangedAt
	}
	w.number("evictionTimestamp", millis(ended))
	w.number("serviceUpTimestamp", millis(item.UpAt))
	w.close("leaseInfo")
}

// seconds rounds up, since a reader takes zero for the default.
func seconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
