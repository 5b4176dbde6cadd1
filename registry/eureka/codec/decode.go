package codec

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// DecodeInstance reads a document that holds one instance. An error names the field at fault.
func DecodeInstance(body []byte, contentType string) (Decoded, error) {
	format, charset, err := parseContentType(contentType)
	if err != nil {
		return Decoded{}, err
	}
	p := newParser()
	defer p.release()
	root, err := p.parse(body, format, charset)
	if err != nil {
		return Decoded{}, err
	}
	wrapped := fields{object: root}.get("instance")
	if wrapped == nil {
		return Decoded{}, errors.New(`the body must hold an "instance" at its root`)
	}
	return decode(wrapped, format)
}

// DecodeBareInstance reads a JSON instance with no wrapper, as lists and replication batches nest it.
func DecodeBareInstance(text []byte) (Decoded, error) {
	p := newParser()
	defer p.release()
	root, err := p.parseJSON(text)
	if err != nil {
		return Decoded{}, err
	}
	return decode(root, JSON)
}

func decode(object tree, format Format) (Decoded, error) {
	if !object.is(kindObject) {
		return Decoded{}, errors.New("instance must be an object with fields")
	}
	f := fields{object: object, fault: new(error)}
	lease := f.child("leaseInfo")
	instance := &registry.Instance{
		Key:                  registry.NewKey(f.trimmed("app"), f.text("instanceId")),
		HostName:             f.trimmed("hostName"),
		IPAddr:               f.trimmed("ipAddr"),
		Status:               cmp.Or(f.status("status"), registry.Up),
		Port:                 f.port("port", registry.Port{Number: 7001, Enabled: true}),
		SecurePort:           f.port("securePort", registry.Port{Number: 7002}),
		CountryID:            int(f.integer("countryId", 32, 1)),
		DataCenter:           f.child("dataCenterInfo").dataCenter(),
		RenewalInterval:      lease.seconds("renewalIntervalInSecs"),
		LeaseDuration:        cmp.Or(lease.seconds("durationInSecs"), lease.seconds("evictionDurationInSecs")),
		Metadata:             f.metadata(),
		AppGroupName:         f.text("appGroupName"),
		ASGName:              f.text("asgName"),
		HomePageURL:          f.text("homePageUrl"),
		StatusPageURL:        f.text("statusPageUrl"),
		HealthCheckURL:       f.text("healthCheckUrl"),
		SecureHealthCheckURL: f.text("secureHealthCheckUrl"),
		VIPAddress:           f.text("vipAddress"),
		SecureVIPAddress:     f.text("secureVipAddress"),
		LastDirty:            cmp.Or(f.timestamp("lastDirtyTimestamp"), time.Now().UnixMilli()),
	}
	if sid := f.text("sid"); sid != "na" && sid != "unknown" {
		instance.SID = sid
	}
	if format == JSON { // Eureka's XML reader does not do this
		instance.AppGroupName = strings.ToUpper(instance.AppGroupName)
	}
	instance.ShareText()
	identify(instance, format == JSON && f.get("instanceId") == nil)
	decoded := Decoded{Instance: instance, Action: Action(strings.ToUpper(f.trimmed("actionType")))}
	if override := f.status("overriddenStatus"); override != registry.Unknown {
		decoded.Override = override
	}
	// Only servers' timestamps are used, so a client's need not be a number.
	lease.fault = new(error)
	timestamp := func(name string) (at time.Time) {
		*lease.fault = nil
		if millis := lease.timestamp(name); millis > 0 && *lease.fault == nil {
			at = time.UnixMilli(millis)
		}
		return at
	}
	decoded.RegisteredAt, decoded.RenewedAt = timestamp("registrationTimestamp"), timestamp("lastRenewalTimestamp")
	f.fail(validate(instance, f.get("dataCenterInfo") != nil))
	if *f.fault != nil {
		return Decoded{}, *f.fault
	}
	return decoded, nil
}

// identify gives an instance the id that its client will use in heartbeats.
// Early Spring Cloud releases kept it in metadata, where Spring's server looks if JSON has no instanceId at all.
func identify(instance *registry.Instance, tryMetadata bool) {
	center := &instance.DataCenter
	if id := instance.Metadata.Get("instanceId"); tryMetadata && id != "" {
		instance.ID = id
		if !strings.HasPrefix(id, instance.HostName) {
			instance.ID = instance.HostName + ":" + id
		}
	} else if strings.TrimSpace(instance.ID) == "" {
		instance.ID = cmp.Or(center.Metadata.Get(amazonID), instance.HostName)
	}
	if center.Name == amazon && center.Metadata.Get(amazonID) == "" {
		center.Metadata = center.Metadata.With(map[string]string{amazonID: instance.ID})
	}
}

// missingField is worded as in Eureka, because people search for these messages.
type missingField string

func (m missingField) Error() string { return "Missing " + string(m) }

func validate(instance *registry.Instance, hasDataCenter bool) error {
	switch {
	case strings.TrimSpace(instance.ID) == "":
		return missingField("instanceId")
	case instance.HostName == "":
		return missingField("hostname")
	case instance.IPAddr == "":
		return missingField("ip address")
	case instance.App == "":
		return missingField("appName")
	case !hasDataCenter:
		return missingField("dataCenterInfo")
	case instance.DataCenter.Name == "":
		return missingField("dataCenterInfo Name")
	}
	return cmp.Or(CheckKey(instance.Key), CheckMetadata("dataCenterInfo.metadata", instance.DataCenter.Metadata), CheckVIPs(instance))
}

// status is empty if absent. A name that Eureka does not know is UNKNOWN, as it is there.
func (f fields) status(name string) registry.Status {
	text := f.trimmed(name)
	if text == "" {
		return ""
	}
	status, _ := registry.ParseStatus(text)
	return status
}

func (f fields) seconds(name string) time.Duration {
	seconds, _ := f.number(name, 32, 0)
	return time.Duration(max(seconds, 0)) * time.Second
}

func (f fields) timestamp(name string) int64 {
	milliseconds, _ := f.number(name, 64, 0)
	return milliseconds
}

// port gives one that was declared without its number as 0, since the default would be a wrong one.
func (f fields) port(name string, absent registry.Port) registry.Port {
	switch value := f.get(name); {
	case value == nil:
		return absent
	case value.is(kindObject):
		f = f.child(name)
		return registry.Port{Number: int(f.integer("$", 32, 0)), Enabled: f.boolean("@enabled", absent.Enabled)}
	default:
		return registry.Port{Number: int(f.integer(name, 32, 0)), Enabled: absent.Enabled}
	}
}

// dataCenter refuses other names, since one would fail every Java client's fetch.
func (f fields) dataCenter() registry.DataCenter {
	switch name := f.trimmed("name"); strings.ToLower(name) {
	case "":
		return registry.DataCenter{}
	case "myown":
		return registry.DataCenter{Name: "MyOwn"}
	case "netflix":
		return registry.DataCenter{Name: "Netflix"}
	case "amazon":
		return registry.DataCenter{Name: amazon, Metadata: f.metadata()}
	default:
		f.fail(fmt.Errorf("dataCenterInfo.name must be MyOwn, Amazon or Netflix, not %.80q", name))
		return registry.DataCenter{}
	}
}
