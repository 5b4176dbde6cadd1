//go:build interop

package differential

import (
	"slices"
	"strings"
)

const ownClass = "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo"

// instance is the smallest registration, with some fields replaced or added. A nil value removes one.
func instance(app, id string, changes ...field) fields {
	all := fields{{"instanceId", id}, {"hostName", "localhost"}, {"app", app}, {"ipAddr", "127.0.0.1"},
		{"dataCenterInfo", fields{{"@class", ownClass}, {"name", "MyOwn"}}}}
	for _, change := range changes {
		all = slices.DeleteFunc(all, func(f field) bool { return f.name == change.name })
		if change.value != nil {
			all = append(all, change)
		}
	}
	return all
}

func register(app, id string, changes ...field) request {
	return post(app, asJSON, asObject(fields{{"instance", instance(app, id, changes...)}}))
}

func registerXML(app, id string, changes ...field) request {
	return post(app, asXML, asElement("instance", instance(app, id, changes...)))
}

func readsOfNothing() []request {
	var requests []request
	for _, path := range []string{"apps", "apps/delta", "apps/none", "apps/none/x", "instances/x", "vips/x", "svips/x", "nothing"} {
		requests = append(requests, get(path, asJSON), get(path, asXML))
	}
	return requests
}

// edges are requests that the generator would not think of, on which the servers agree.
func edges() []request {
	amazon := func(metadata ...field) field {
		return field{"dataCenterInfo", fields{{"@class", "com.netflix.appinfo.AmazonInfo"}, {"name", "Amazon"}, {"metadata", fields(metadata)}}}
	}
	requests := []request{
		register("bad", "x", field{"instanceId", nil}, field{"hostName", nil}),
		register("bad", "x", field{"hostName", nil}),
		register("bad", "x", field{"ipAddr", ""}),
		register("bad", "x", field{"app", nil}),
		register("bad", "x", field{"app", "other"}),
		register("bad", "x", field{"dataCenterInfo", nil}),
		register("bad", "x", field{"dataCenterInfo", fields{{"@class", ownClass}, {"name", "Azure"}}}),
		register("bad", "x", field{"port", fields{{"$", 1 << 40}}}),
		register("bad", "x").with("Content-Type", "text/plain"),
		post("bad", asJSON, `{"instance":`),
		post("bad", asXML, `<instance>`),
		get("apps/bad", asJSON),
		put("none/x"), put("none/x/status?value=UP"), put("none/x/status?value=bad"), remove("none/x/status"), put("none/x/metadata?a=b"),
		{line: "PUT /eureka/asg/cart-v001/status?value=DISABLED"},
		{line: "POST /eureka/instances/x"},
		{line: "DELETE /eureka/apps/none"},
		get("status", asXML), get("serverinfo/statusoverrides", asJSON),
	}
	for _, r := range []request{
		register("edge", "e"),
		registerXML("edge", "e"),
		register("edge", "e", field{"status", "NO_SUCH_STATUS"}),
		register("edge", "e", field{"appGroupName", "lower"}),
		registerXML("edge", "e", field{"appGroupName", "lower"}),
		register("edge", "e", field{"port", fields{{"$", -1}, {"@enabled", true}}}, field{"securePort", fields{{"$", 443}}}),
		register("edge", "e", field{"port", fields{{"$", nil}, {"@enabled", true}}}),
		registerXML("edge", "e", field{"port", 80}, field{"securePort", 443}),
		register("edge", "e", field{"leaseInfo", fields{{"renewalIntervalInSecs", -1}, {"durationInSecs", 10000}}}),
		register("edge", "e", field{"metadata", fields{{"@class", "java.util.Collections$EmptyMap"}}}),
		register("edge", "e", field{"metadata", fields{{"number", 1.5}, {"flag", true}, {"empty", ""}, {"lines", "a\r\n\tb"}, {"1st", "x"}}}),
		register("edge", "e", field{"metadata", fields{{"nothing", nil}}}),
		register("edge", "e", field{"dataCenterInfo", fields{{"@class", "com.netflix.appinfo.MyDataCenterInfo"}, {"name", "MyOwn"}}}),
		register("edge", "e", amazon()),
		post("edge", asJSON, "\uFEFF"+register("edge", "e", field{"asgName", "é"}).body),
	} {
		requests = append(requests, r, get("apps/edge", asJSON), get("apps/edge", asXML), remove("edge/e"))
	}
	for _, member := range looseMembers {
		body := strings.TrimSuffix(register("edge", "e").body, "}}") + "," + member + "}}"
		// The header is there to be shown if the replies differ.
		requests = append(requests, post("edge", asJSON, body), get("apps/edge", asJSON).with("X-Case", member), remove("edge/e"))
	}
	// Without an instanceId, only a cancel shows which id a server has chosen.
	for _, r := range []request{
		register("edge", "e", field{"instanceId", ""}, field{"metadata", fields{{"instanceId", "m"}}}),
		register("edge", "e", field{"instanceId", nil}),
		register("edge", "e", field{"instanceId", ""}, amazon(field{"instance-id", "i-1"})),
		register("edge", "e", field{"instanceId", nil}, field{"metadata", fields{{"instanceId", "m"}}}),
		register("edge", "e", field{"instanceId", nil}, field{"metadata", fields{{"instanceId", "localhost-m"}}}),
		registerXML("edge", "e", field{"instanceId", nil}, field{"metadata", fields{{"instanceId", "m"}}}),
	} {
		requests = append(requests, r)
		for _, id := range []string{"localhost", "i-1", "localhost:m", "localhost-m"} {
			requests = append(requests, remove("edge/"+id))
		}
	}
	return requests
}

// looseMembers are fields as the JSON encoders of PHP, Perl, Lua, Python and Ruby write them, which both servers read alike.
// None has an array or a plain value where an object belongs: on `"metadata":[]`, Eureka never answers.
var looseMembers = []string{
	`"metadata":{}`, `"leaseInfo":{}`,
	`"leaseInfo":{"renewalIntervalInSecs":7.5,"durationInSecs":22.5}`,
	`"leaseInfo":{"renewalIntervalInSecs":"5","durationInSecs":"15.0"}`,
	`"leaseInfo":{"renewalIntervalInSecs":null,"durationInSecs":""}`,
	`"leaseInfo":{"renewalIntervalInSecs":false,"durationInSecs":false}`,
	`"port":{"$":8080.0,"@enabled":1}`, `"port":{"$":"8080","@enabled":0}`, `"port":{"$":8080,"@enabled":""}`,
	`"port":{"$":false,"@enabled":true}`,
	`"lastDirtyTimestamp":1.7e12`, `"lastDirtyTimestamp":1700000000000.625`, `"lastDirtyTimestamp":"1700000000000.625"`,
	`"countryId":"1"`, `"countryId":1.0`,
	`"vipAddress":17`, `"vipAddress":null`, `"status":null`,
	`"homePageUrl":"http:\/\/localhost\/"`, `"isCoordinatingDiscoveryServer":0`,
}
