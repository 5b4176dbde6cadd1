package policy

import (
	"regexp"
	"slices"
	"strings"

	// Envoy ignores a field that it does not know, and a misspelt one can leave these two filters open to all.
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"
)

const maxFilters = 32

var originPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:\d+)?$`)

func checkFilters(c checker, filters []Filter) {
	c.require(len(filters) <= maxFilters, "has more than %d filters", maxFilters)
	named := map[string]bool{}
	for i, filter := range filters {
		at := c.index(i)
		at.at("name").name(filter.Name)
		at.at("name").require(!named[filter.Name], "another filter has this name")
		named[filter.Name] = true
		message := protoreflect.FullName(filter.Message())
		at.at("type").require(message.IsValid() && message.Parent() != "",
			"must be the full name of a message, such as envoy.extensions.filters.http.ext_authz.v3.ExtAuthz")
		_, err := structpb.NewStruct(filter.Config) // its error would quote the value
		at.at("config").require(err == nil, "must hold only text, numbers, true, false, lists and keys")
		if known, err := protoregistry.GlobalTypes.FindMessageByName(message); err == nil {
			checkFieldNames(at.at("config"), filter.Config, known.Descriptor())
		}
		for j, service := range filter.Services {
			at.at("services").index(j).name(service)
		}
	}
}

// checkFieldNames reports the keys that a message does not have. Envoy judges the values.
func checkFieldNames(c checker, value any, message protoreflect.MessageDescriptor) {
	if message == nil || message.FullName().Parent() == "google.protobuf" {
		return
	}
	items, _ := value.([]any)
	for i, item := range items {
		checkFieldNames(c.index(i), item, message)
	}
	keys, _ := value.(map[string]any)
	for key, inner := range sorted(keys) {
		field := message.Fields().ByTextName(key)
		if field == nil {
			field = message.Fields().ByJSONName(key)
		}
		switch {
		case field == nil:
			c.at(key).require(false, "is not a field of %s", message.FullName())
		case field.IsMap():
			entries, _ := inner.(map[string]any)
			for name, entry := range sorted(entries) {
				checkFieldNames(c.at(key).at(name), entry, field.MapValue().Message())
			}
		default:
			checkFieldNames(c.at(key), inner, field.Message())
		}
	}
}

func (j *JWT) check(c checker) {
	if j == nil {
		return
	}
	c.at("issuer").requiredText(j.Issuer)
	c.at("audiences").require(len(j.Audiences) > 0, "needs an audience, or the issuer's tokens for any other application would pass")
	for i, audience := range j.Audiences {
		c.at("audiences").index(i).requiredText(audience)
	}
	c.require((j.JWKSFile == "") != (j.JWKSService == ""), "needs either jwks-file or jwks-service")
	c.at("jwks-file").text(j.JWKSFile)
	if j.JWKSService != "" {
		c.at("jwks-service").name(j.JWKSService)
	}
	if j.JWKSPath != "" {
		c.at("jwks-path").require(j.JWKSService != "", "needs jwks-service beside it")
		c.at("jwks-path").prefix(strings.Replace(j.JWKSPath, "/.well-known/", "/", 1))
	}
}

func (o *CORS) check(c checker) {
	if o == nil {
		return
	}
	c.at("origins").require(len(o.Origins) > 0, "needs an origin")
	for i, origin := range o.Origins {
		c.at("origins").index(i).require(origin == "*" || originPattern.MatchString(origin),
			"%q must be * or an origin with no path, such as https://app.example.com", origin)
	}
	c.at("credentials").require(!o.Credentials || !slices.Contains(o.Origins, "*"), "with the origin *, this would let any site act as your users")
	for i, name := range o.Headers {
		c.at("headers").index(i).requiredToken(name)
	}
	for i, name := range o.ExposeHeaders {
		c.at("expose-headers").index(i).requiredToken(name)
	}
	c.at("max-age").optionalDuration(o.MaxAge)
}

func (r *RateLimit) check(c checker) {
	if r != nil {
		between(c.at("per-second"), &r.PerSecond, 1, maxCount)
		between(c.at("burst"), r.Burst, 1, maxCount)
	}
}
