package importer

import (
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// family is a group of keys that can be given for one service or for all.
type family int

const (
	general family = iota
	ribbon
	breaker
	balancer
	feign
	static
)

const everyService = ""

// slot is what a key sets, whatever its spelling.
type slot struct {
	family  family
	service string
	// name is relaxed, and lacks the family's prefix.
	name string
}

// key is a property that concerns Rollcall.
type key struct {
	spring.Property
	slot
	// reason is why it is not carried over, and notes are what to check if it is.
	reason string
	notes  []string
	// skipped is why one service had no use for it. Another that inherits it still may.
	skipped string
	// members are the keys of a static list, on the first of them.
	members []*key
}

// leave keeps the first reason, which is the nearest cause.
func (k *key) leave(reason string) {
	if k != nil && k.reason == "" {
		k.reason = reason
	}
}

func skip(reason string, keys ...*key) {
	for _, k := range usable(keys...) {
		k.skipped = reason
	}
}

// usable returns the keys that are given and have not been left.
func usable(keys ...*key) []*key {
	var kept []*key
	for _, k := range keys {
		if k != nil && k.reason == "" {
			kept = append(kept, k)
		}
	}
	return kept
}

func (k *key) note(text string) {
	if k != nil && !slices.Contains(k.notes, text) {
		k.notes = append(k.notes, text)
	}
}

// find returns the key in force, or nil.
func (im *importer) find(f family, service, name string) *key {
	return im.inForce[slot{f, service, spring.Relax(name)}]
}

func (im *importer) general(name string) *key { return im.find(general, everyService, name) }

// inherited returns the service's own key, or else the one for every service.
func (im *importer) inherited(f family, service, name string) *key {
	if own := im.find(f, service, name); own != nil {
		return own
	}
	return im.find(f, everyService, name)
}

// under lists the keys in force whose names start with a prefix.
func (im *importer) under(f family, prefix string) []*key {
	var found []*key
	prefix = spring.Relax(prefix)
	for _, k := range im.keys {
		if k.family == f && strings.HasPrefix(k.name, prefix) && im.inForce[k.slot] == k {
			found = append(found, k)
		}
	}
	return found
}

func (im *importer) index() {
	feignDefault := "default"
	if value, _ := im.env.Resolve("${spring.cloud.openfeign.client.default-config:${feign.client.default-config:}}"); value.Text != "" {
		feignDefault = value.Text
	}
	known := map[string]bool{everyService: true}
	for _, property := range im.env.Properties {
		k := &key{Property: property}
		if swallowedKeys(property) {
			k.reason = "the keys under it were read as one text; put a plain space after each colon"
			im.keys = append(im.keys, k)
			continue
		}
		var ok bool
		if k.slot, ok = classify(property.Key, feignDefault); !ok {
			im.unrelated++
			continue
		}
		im.keys = append(im.keys, k)
		if k.service != everyService && !address.IsName(k.service) {
			k.leave("a service's name must be " + address.NameRule)
			continue
		}
		if !known[k.service] {
			known[k.service], im.services = true, append(im.services, k.service)
		}
		im.enforce(k)
	}
	slices.Sort(im.services)
	for _, document := range im.env.Inactive {
		for _, property := range document.Properties {
			if place, ok := classify(property.Key, feignDefault); ok {
				im.remark("Some keys are for profiles that are not active; choose with --profile.")
				im.keys = append(im.keys, &key{Property: property, slot: place, reason: "it applies only under " + document.Condition})
			}
		}
	}
}

func (im *importer) enforce(k *key) {
	const overridden = "Spring ranks another value of it higher"
	earlier := im.inForce[k.slot]
	if k.family == static {
		// Spring takes a list whole from one document.
		list := slot{static, k.service, ""}
		head := im.inForce[list]
		if head != nil && head.Document != k.Document {
			for _, member := range head.members {
				member.leave(overridden)
			}
			head = nil
		}
		if head == nil {
			head, im.inForce[list] = k, k
		}
		head.members = append(head.members, k)
	}
	if earlier != nil && earlier.family == ribbon && ribbonReads(earlier) && !ribbonReads(k) {
		k.leave("the same key is also given as Ribbon spells it")
		return
	}
	earlier.leave(overridden)
	im.inForce[k.slot] = k
	if configuresFeignClient(k) && usable(im.feignClients[k.service]) == nil {
		im.feignClients[k.service] = k
	}
}
