//go:build interop

package differential

import "strings"

// discrepancy is one fact on which the servers disagree.
type discrepancy struct {
	request
	fact, eureka, rollcall string
}

func (d discrepancy) about(field string) bool { return strings.HasSuffix(d.fact, "/"+field) }

// differenceInForm is a deliberate difference in a reply that leaves the registries the same.
// Its name is that of its row in docs/eureka.md.
type differenceInForm struct {
	name   string
	covers func(discrepancy) bool
}

var differencesInForm = []differenceInForm{
	{"Delta version", func(d discrepancy) bool { return d.about("versions__delta") && strings.Contains(d.line, "apps/delta") }},
	{"Action type", func(d discrepancy) bool {
		both := strings.ReplaceAll(d.eureka+d.rollcall, `"`, "")
		return d.about("actionType") && (both == "=ADDED=MODIFIED" || both == "=MODIFIED=ADDED")
	}},
	{"Error text", func(d discrepancy) bool { return d.fact == "error" && !strings.HasPrefix(d.eureka, "Mis") }},
	{"Up time", func(d discrepancy) bool {
		return d.about("serviceUpTimestamp") && d.eureka == "0" && d.rollcall == "recent"
	}},
	{"Compact XML", func(d discrepancy) bool { return d.about("registeredApplicationsEmpty") && d.rollcall == "" }},
	{"One instance in XML", func(d discrepancy) bool {
		return d.fact == "/instance/status" && d.eureka == "=DOWN" && d.rollcall == "=OUT_OF_SERVICE"
	}},
	{"Status route", func(d discrepancy) bool {
		return strings.Contains(d.fact, "StatusInfo/instanceInfo") || strings.Contains(d.fact, "StatusInfo/generalStats/") && d.rollcall != ""
	}},
	{"Lease length", func(d discrepancy) bool {
		return d.about("lastRenewalTimestamp") && d.eureka == "future" && d.rollcall == "recent"
	}},
}

// differenceInEffect is a deliberate difference in what requests do, shown by one fact of the last one's reply.
type differenceInEffect struct {
	name                   string
	steps                  []request
	fact, eureka, rollcall string
}

func differencesInEffect() []differenceInEffect {
	const status, override = "/instance/status", "/instance/overriddenStatus"
	read := func(path string) request { return get("apps/"+path, asJSON) }
	is := func(status string) field { return field{"status", status} }
	metadata := func(key string, value any) field { return field{"metadata", fields{{key, value}}} }
	enabled := func(value string) field { return field{"port", fields{{"$", 8080}, {"@enabled", value}}} }
	dirty := field{"lastDirtyTimestamp", 5}
	steps := func(requests ...request) []request { return requests }
	return []differenceInEffect{
		{"Own status", steps(register("d", "1"), register("d", "1", is("OUT_OF_SERVICE")), read("d/1")), status, `="UP"`, `="OUT_OF_SERVICE"`},
		{"Own status", steps(register("d", "2", is("DOWN")), put("d/2/status?value=UP"), read("d/2")), status, `="UP"`, `="DOWN"`},
		{"Own status", steps(register("d", "3", is("UNKNOWN")), put("d/3")), "status", "404", "200"},
		{"Tied registrations", steps(register("d", "tie", dirty), register("d", "tie", dirty, is("STARTING")), put("d/tie?status=UP&lastDirtyTimestamp=5")), "status", "200", "404"},
		{"Removing an override", steps(register("d", "4"), put("d/4/status?value=DOWN"), remove("d/4/status"), read("d/4")), status, `="UNKNOWN"`, `="UP"`},
		{"Setting an override", steps(register("d", "5"), put("d/5/status?value=UP"), read("d/5")), override, `="UNKNOWN"`, `="UP"`},
		{"Setting an override", steps(register("d", "6"), put("d/6/status?value=DOWN"), register("e", "6"), read("e/6")), status, `="DOWN"`, `="UP"`},
		{"Bad parameters", steps(put("d/1/status?value=SLEEPY")), "status", "500", "400"},
		{"Bad parameters", steps(put("d/1?lastDirtyTimestamp=soon")), "status", "500", "400"},
		{"Bad parameters", steps(register("d", "7", field{"port", fields{{"$", "http"}}})), "status", "204", "400"},
		{"Limits", steps(register("d", "8", metadata("big", strings.Repeat("x", 300_000)))), "status", "204", "413"},
		{"More input forms", steps(put("d/5/status?value=down")), "status", "500", "200"},
		{"More input forms", steps(register("d", "9", is("down")), read("d/9")), status, `="UNKNOWN"`, `="DOWN"`},
		{"More input forms", steps(register("d", "10", field{"dataCenterInfo", fields{{"name", "MyOwn"}}})), "status", "400", "204"},
		{"More input forms", steps(post("d", asXML+";charset=ISO-8859-1", registerXML("d", "\xe9").body)), "status", "400", "204"},
		{"More input forms", steps(register("d", "a/b"), put("d/a/b")), "status", "404", "200"},
		{"More input forms", steps(request{line: "GET /v2/apps"}), "status", "404", "200"},
		{"More input forms", steps(get("apps", "text/plain")), "status", "406", "200"},
		{"Loose values", steps(register("d", "12", enabled("True")), read("d/12")), "/instance/port/@enabled", `="false"`, `="true"`},
		{"Loose values", steps(register("d", "13", enabled("1")), read("d/13")), "/instance/port/@enabled", `="false"`, `="true"`},
		{"Loose values", steps(register("d", "14", field{"vipAddress", false}), read("d/14")), "/instance/vipAddress", `="false"`, ""},
		{"Loose values", steps(register("d", "15", is("")), read("d/15")), status, `="UNKNOWN"`, `="UP"`},
		{"Absent fields", steps(register("d", "", field{"instanceId", nil}), read("d/localhost")), "/instance/instanceId", "", `="localhost"`},
		{"Absent fields", steps(register("d", "11", field{"homePageUrl", ""}), read("d/11")), "/instance/homePageUrl", `=""`, ""},
		{"Status route", steps(get("status", asJSON)), "status", "500", "200"},
		{"Reserved app name", steps(read("ALL_APPS")), "status", "200", "404"},
		{"Replication", steps(request{line: "POST /eureka/peerreplication/batch/", body: `{"replicationList":[]}`}.
			with("Content-Type", asJSON).with("Accept", asJSON)), "status", "200", "404"},
		{"Replication", steps(put("d/1?lastDirtyTimestamp=1").with("X-Netflix-Discovery-Replication", "true")), "status", "409", "200"},
		{"Odd text", steps(register("colon", "1", metadata("a:b", "c")), get("apps/colon/1", asXML)), "/instance/metadata/a_.003ab", "", "=c"},
		{"Odd text", steps(register("bell", "1", metadata("a", "\a")), get("apps/bell", asXML)), "readable", "no", ""},
		{"Odd text", steps(register("cloud", "1", field{"dataCenterInfo", fields{{"@class", ownClass}, {"name", "Amazon"}}}), read("cloud")), "status", "404", "200"},
	}
}
