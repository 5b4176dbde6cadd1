package codec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	asJSON = "application/json"
	asXML  = "application/xml"
)

func sample(t testing.TB, extension string) string {
	text, err := os.ReadFile("testdata/registration." + extension)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var sampleInstance = &registry.Instance{
	Key: registry.Key{App: "CART", ID: "café-1:cart:8080"}, HostName: "localhost", IPAddr: "127.0.0.1", Status: registry.Up,
	Port: registry.Port{Number: 8080, Enabled: true}, SecurePort: registry.Port{Number: 443}, CountryID: 1,
	DataCenter: registry.DataCenter{Name: "MyOwn"}, RenewalInterval: 30 * time.Second, LeaseDuration: 90 * time.Second,
	Metadata:    registry.MetadataOf(map[string]string{"management.port": "8080", "zone": "zürich-a", "build_id": "7"}),
	HomePageURL: "http://localhost:8080/", StatusPageURL: "http://localhost:8080/actuator/info",
	HealthCheckURL: "http://localhost:8080/actuator/health", VIPAddress: "cart", SecureVIPAddress: "cart", LastDirty: 1700000000001,
}

func TestABodyReadsTheSameHoweverItWasSaved(t *testing.T) {
	in := func(charset encoding.Encoding, text string) string {
		encoded, err := charset.NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for _, format := range []string{"json", "xml"} {
		text, contentType := sample(t, format), "application/"+format
		declaring := func(charset string) string {
			return strings.Replace(text, `"1.0"?>`, `"1.0" encoding="`+charset+`"?>`, 1)
		}
		cases := map[string][2]string{
			"clean":            {text, contentType},
			"CRLF":             {strings.ReplaceAll(text, "\n", "\r\n"), "Text/" + format + " ; Charset=\"UTF-8\""},
			"UTF-8 mark":       {"\uFEFF" + text, contentType},
			"UTF-16LE mark":    {in(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), declaring("UTF-16")), contentType},
			"mark over header": {in(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), text), contentType + ";charset=utf-8"},
			"Latin-1":          {in(charmap.ISO8859_1, declaring("ISO-8859-1")), contentType + ";charset=ISO-8859-1"},
			"key case":         {strings.NewReplacer("hostName", "hostname", "ipAddr", "IPAddr").Replace(text), contentType},
		}
		if format == "xml" {
			cases["declaration"] = [2]string{in(charmap.Windows1252, declaring("windows-1252")), contentType}
			cases["raw underscore"] = [2]string{strings.ReplaceAll(text, "__", "_"), contentType}
			cases["padded number"] = [2]string{strings.Replace(text, `"true">8080<`, "\"True\">\n 8080\n<", 1), contentType}
		}
		for name, c := range cases {
			got, err := DecodeInstance([]byte(c[0]), c[1])
			if diff := gocmp.Diff(Decoded{Instance: sampleInstance}, got); err != nil || diff != "" {
				t.Errorf("%s, %s: %v\n%s", format, name, err, diff)
			}
		}
	}
}

// with is the smallest registration and further fields, which replace any of the same name.
func with(more string) string {
	return `{"instance":{"app":"cart","hostName":"h","ipAddr":"127.0.0.1","dataCenterInfo":{"name":"MyOwn"},` + more + `}}`
}

func TestFormsThatClientsSend(t *testing.T) {
	ports := func(d Decoded) any { return fmt.Sprint(d.Instance.Port, d.Instance.SecurePort) }
	id := func(d Decoded) any { return d.Instance.ID }
	lease := func(d Decoded) any { return fmt.Sprint(d.Instance.RenewalInterval, d.Instance.LeaseDuration) }
	statuses := func(d Decoded) any { return d.Instance.Status + "/" + d.Override }
	metadata := func(d Decoded) any { return d.Instance.Metadata }
	center := func(d Decoded) any { return d.Instance.DataCenter }
	for _, c := range []struct {
		fields string
		read   func(Decoded) any
		want   string
	}{
		{`"port":null`, ports, "{7001 true} {7002 false}"},
		{`"port":{"$":null,"@enabled":"true"}`, ports, "{0 true} {7002 false}"},
		{`"port":80,"securePort":"443"`, ports, "{80 true} {443 false}"},
		{`"port":{"$":"0","@enabled":false},"securePort":{"$":443.0,"@enabled":"true"}`, ports, "{0 false} {443 true}"},
		{`"instanceId":""`, id, "h"},
		{`"instanceId":17`, id, "17"},
		{`"dataCenterInfo":{"metadata":{"instance-id":"i-1"},"name":"Amazon"}`, id, "i-1"},
		{`"metadata":{"instanceId":"m"}`, id, "h:m"},
		{`"instanceId":"","metadata":{"instanceId":"m"}`, id, "h"},
		{`"leaseInfo":{"renewalIntervalInSecs":0,"durationInSecs":-1,"renewalTimestamp":5}`, lease, "0s 0s"},
		{`"leaseInfo":{"evictionDurationInSecs":"30","lastRenewalTimestamp":"today"}`, lease, "0s 30s"},
		{`"leaseInfo":{"renewalIntervalInSecs":"5","durationInSecs":10000}`, lease, "5s 2h46m40s"},
		{`"status":"","overriddenstatus":""`, statuses, "UP/"},
		{`"status":"starting","overriddenStatus":null,"overriddenstatus":"OUT_OF_SERVICE"`, statuses, "STARTING/OUT_OF_SERVICE"},
		{`"status":"SLEEPY","overriddenStatus":"UNKNOWN"`, statuses, "UNKNOWN/"},
		{`"metadata":{"@class":"java.util.Collections$EmptyMap"}`, metadata, "map[]"},
		{`"metadata":{"a":1.50,"b":true,"c":null,"d":{"e":[1]},"f g":""}`, metadata, `map[a:1.50 b:true c:null d:{"e":[1]} f g:]`},
		{`"dataCenterInfo":{"@class":"x.Y","name":"myown","metadata":{"a":"b"}},"new":{"x":[{}]}`, center, "{MyOwn map[]}"},
		{`"dataCenterInfo":{"name":"Amazon"}`, center, "{Amazon map[instance-id:h]}"},
		{`"lastDirtyTimestamp":1.7e12`, func(d Decoded) any { return d.Instance.LastDirty }, "1700000000000"},
	} {
		decoded, err := DecodeInstance([]byte(with(c.fields)), asJSON)
		if err != nil {
			t.Errorf("%s: %v", c.fields, err)
		} else if got := fmt.Sprint(c.read(decoded)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.fields, got, c.want)
		}
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	var keys []string
	for i := range MaxMetadataKeys + 1 {
		keys = append(keys, fmt.Sprintf(`"k%d":""`, i))
	}
	long := func(n int) string { return `"` + strings.Repeat("x", n+1) + `"` }
	for _, c := range []struct {
		body, contentType, want string
		kind                    error
	}{
		{body: with(`"hostName":" "`), want: "Missing instanceId"},
		{body: with(`"instanceId":"a","hostName":null`), want: "Missing hostname"},
		{body: with(`"ipAddr":""`), want: "Missing ip address"},
		{body: with(`"app":""`), want: "Missing appName"},
		{body: with(`"dataCenterInfo":null`), want: "Missing dataCenterInfo"},
		{body: with(`"dataCenterInfo":{}`), want: "Missing dataCenterInfo Name"},
		{body: with(`"dataCenterInfo":{"name":"Azure"}`), want: "dataCenterInfo.name must be MyOwn"},
		{body: with(`"port":{"$":"http"}`), want: "port.$ must be a whole number"},
		{body: with(`"port":"NaN"`), want: "port must be a whole number"},
		{body: with(`"port":{"@enabled":"maybe"}`), want: "port.@enabled must be true or false"},
		{body: with(`"countryId":2147483648`), want: "countryId must be a whole number"},
		{body: with(`"leaseInfo":{"durationInSecs":"soon"}`), want: "leaseInfo.durationInSecs must be"},
		{body: with(`"lastDirtyTimestamp":"NaN"`), want: "lastDirtyTimestamp must be"},
		{body: with(`"port":80.5`), want: "port must be a whole number"},
		{body: with(`"port":true`), want: "port must be a whole number"},
		{body: with(`"metadata":["a"]`), want: "metadata must be an object"},
		{body: with(`"vipAddress":["a"]`), want: "vipAddress must be text"},
		{body: with(`"vipAddress":"caf` + "\xe9" + `"`), want: "not UTF-8"},
		{body: " \n", want: "empty"},
		{body: `{"app":"cart"}`, want: `"instance" at its root`},
		{body: "{\n\"instance\":,}", want: "line 2"},
		{body: with(`"a":1`) + "{}", want: "text follows"},
		{body: with(`"a":` + strings.Repeat("[", 40) + strings.Repeat("]", 40)), want: "nested more than 32"},
		{body: strings.Repeat("[", MaxBody), want: "nested more than 32"},
		{body: strings.Repeat("<a>", MaxBody/3), contentType: asXML, want: "nested more than 32"},
		{body: "<instance/><instance/>", contentType: asXML, want: "more than one root"},
		{body: `<!DOCTYPE i [<!ENTITY e "x">]><instance>&e;</instance>`, contentType: asXML, want: "invalid character entity"},
		{body: with(`"metadata":{` + strings.Join(keys, ",") + `}`), want: "1001 keys", kind: ErrTooLarge},
		{body: with(`"metadata":{"a":` + long(MaxMetadataBytes) + `}`), want: "metadata is too large", kind: ErrTooLarge},
		{body: with(`"metadata":{` + long(MaxNameBytes) + `:1}`), want: "a key of metadata", kind: ErrTooLarge},
		{body: with(`"instanceId":` + long(MaxNameBytes)), want: "instanceId is too large", kind: ErrTooLarge},
		{body: with(`"homePageUrl":` + long(MaxFieldBytes)), want: "homePageUrl is too large", kind: ErrTooLarge},
		{body: with(`"a":1`), contentType: "text/plain", want: "Content-Type", kind: ErrUnsupported},
		{body: with(`"a":1`), contentType: asJSON + ";charset=klingon", want: "klingon", kind: ErrUnsupported},
	} {
		_, err := DecodeInstance([]byte(c.body), cmp.Or(c.contentType, asJSON))
		if err == nil || !strings.Contains(err.Error(), c.want) || c.kind != nil && !errors.Is(err, c.kind) {
			t.Errorf("%.150s: got %v, want %q", c.body, err, c.want)
		}
	}
}

func TestOneBadInstanceDoesNotHideAList(t *testing.T) {
	good := strings.TrimSuffix(strings.TrimPrefix(with(`"actionType":"DELETED"`), `{"instance":`), "}")
	list, err := DecodeList([]byte(`{"applications":{"versions__delta":7,"apps__hashcode":"UP_1_","application":[
		{"name":"BAD","instance":[{"app":"BAD"}]},{"name":"CART","instance":` + good + `}]}}`))
	if err != nil || list.Header != (Header{7, "UP_1_"}) || len(list.Rejected) != 1 ||
		len(list.Instances) != 1 || list.Instances[0].Action != Deleted {
		t.Errorf("got %+v, %v", list, err)
	}
	for _, other := range []string{`{}`, `{"applications":null}`, `<html>`} {
		if _, err := DecodeList([]byte(other)); err == nil {
			t.Errorf("%s was taken for an empty registry", other)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, format := range []string{"json", "xml"} {
		body := []byte(sample(b, format))
		b.Run(format, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := DecodeInstance(body, "application/"+format); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
