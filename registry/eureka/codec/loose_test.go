package codec

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

// decodeWith reads the sample registration with the field at a path replaced by JSON text, or removed if that is empty.
// It returns what was read, or the error's text.
func decodeWith(t *testing.T, path, value string) any {
	t.Helper()
	var document map[string]any
	if err := json.Unmarshal([]byte(sample(t, "json")), &document); err != nil {
		t.Fatal(err)
	}
	object := document["instance"].(map[string]any)
	if strings.HasPrefix(path, "dataCenterInfo/metadata") {
		object["dataCenterInfo"] = map[string]any{"name": "Amazon"}
	}
	if parent, name, nested := strings.Cut(path, "/"); nested {
		object, path = object[parent].(map[string]any), name
	}
	if object[path] = json.RawMessage(value); value == "" {
		delete(object, path)
	}
	body, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := DecodeInstance(body, asJSON)
	if err != nil {
		return err.Error()
	}
	return decoded
}

func expectSame(t *testing.T, path, clean string, loose ...string) {
	t.Helper()
	want := decodeWith(t, path, clean)
	if text, refused := want.(string); refused && !strings.HasPrefix(text, "Missing") {
		t.Fatalf("%s as %s: %s", path, clean, text)
	}
	for _, value := range loose {
		if diff := gocmp.Diff(want, decodeWith(t, path, value)); diff != "" {
			t.Errorf("%s as %s differs from %q:\n%s", path, value, clean, diff)
		}
	}
}

// blanks are what encoders write for a value that is not set: PHP's empty array and getenv, Lua's empty table, and so on.
var blanks = []string{`""`, `[]`, `{}`, `false`}

func TestABlankFieldIsAnAbsentOne(t *testing.T) {
	for _, path := range strings.Fields(`instanceId app hostName ipAddr sid status overriddenStatus countryId appGroupName asgName
		homePageUrl statusPageUrl healthCheckUrl secureHealthCheckUrl vipAddress secureVipAddress actionType metadata
		isCoordinatingDiscoveryServer lastUpdatedTimestamp port/$ securePort/$
		dataCenterInfo/name dataCenterInfo/@class dataCenterInfo/metadata leaseInfo leaseInfo/renewalIntervalInSecs
		leaseInfo/durationInSecs leaseInfo/evictionDurationInSecs leaseInfo/registrationTimestamp leaseInfo/lastRenewalTimestamp`) {
		expectSame(t, path, "", append(blanks, "null")...)
	}
	expectSame(t, "dataCenterInfo", "{}", blanks...)
	for _, port := range []string{"port", "securePort"} {
		expectSame(t, port, "", "null")
		expectSame(t, port, "0", blanks...)
		expectSame(t, port+"/@enabled", "", "null")
	}
	for _, blank := range append(blanks, "null") {
		if got, ok := decodeWith(t, "lastDirtyTimestamp", blank).(Decoded); !ok || got.Instance.LastDirty <= sampleInstance.LastDirty {
			t.Errorf("lastDirtyTimestamp as %s is not the present time: %v", blank, got)
		}
	}
}

func TestEverySpellingOfANumberIsThatNumber(t *testing.T) {
	for path, number := range map[string]int64{
		"port": 9090, "port/$": 9090, "securePort": 8443, "securePort/$": 8443, "countryId": 44,
		"leaseInfo/renewalIntervalInSecs": 5, "leaseInfo/durationInSecs": 15,
		"leaseInfo/lastRenewalTimestamp": 1700000000123, "lastDirtyTimestamp": 1700000000123,
	} {
		spellings := []string{fmt.Sprintf("%d.0", number), fmt.Sprintf("%.13e", float64(number)), fmt.Sprintf("%.13E", float64(number))}
		if strings.HasSuffix(path, "Secs") || strings.HasSuffix(path, "Timestamp") {
			spellings = append(spellings, fmt.Sprintf("%d.625", number)) // as in time.time() * 1000
		}
		for _, spelling := range append(spellings, fmt.Sprint(number)) {
			expectSame(t, path, fmt.Sprint(number), spelling, `"`+spelling+`"`, `" `+spelling+`\n"`)
		}
		if gocmp.Equal(decodeWith(t, path, fmt.Sprint(number)), Decoded{Instance: sampleInstance}) {
			t.Errorf("%s is not read", path)
		}
	}
}

func TestEverySpellingOfABooleanIsThatBoolean(t *testing.T) {
	for _, path := range []string{"port/@enabled", "securePort/@enabled"} {
		expectSame(t, path, "true", `"true"`, `"True"`, `"TRUE"`, `1`, `"1"`, `1.0`, `"yes"`, `"on"`)
		expectSame(t, path, "false", append(blanks, `"false"`, `"False"`, `0`, `"0"`, `0.0`, `"no"`, `"off"`)...)
		if gocmp.Equal(decodeWith(t, path, "true"), decodeWith(t, path, "false")) {
			t.Errorf("%s is not read", path)
		}
	}
}

func TestANumberWhereTextBelongsIsItsDigits(t *testing.T) {
	for _, path := range strings.Fields("instanceId app hostName sid appGroupName asgName vipAddress secureVipAddress metadata/build_id") {
		expectSame(t, path, `"4711"`, "4711")
	}
}
