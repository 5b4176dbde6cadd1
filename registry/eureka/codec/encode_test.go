package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"strings"
	"testing"
	"unicode"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/registry"
)

func itemOf(instance *registry.Instance, override registry.Status) Item {
	return Item{Entry: &registry.Entry{Instance: instance, Status: instance.Status, Override: override, Metadata: instance.Metadata}}
}

// checkReadable fails unless a list holding the item parses in every style, with no XML prefix left undeclared.
func checkReadable(t *testing.T, item Item) {
	t.Helper()
	for _, compact := range []bool{false, true} {
		if text := (Style{JSON, compact}).AppendList(nil, Header{}, []Item{item, item}); !json.Valid(text) {
			t.Fatalf("unreadable JSON: %s", text)
		}
		text := Style{XML, compact}.AppendList(nil, Header{}, []Item{item, item})
		for decoder := xml.NewDecoder(bytes.NewReader(text)); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				break
			}
			if start, _ := token.(xml.StartElement); err != nil || start.Name.Space != "" {
				t.Fatalf("unreadable XML: %v: %s", err, text)
			}
		}
	}
}

func TestOddMetadataSurvivesBothFormats(t *testing.T) {
	instance := *sampleInstance
	metadata := map[string]string{}
	for _, text := range []string{"a:b", "1st", "-x", "a b", "_", "__", "_-", "_.0041", "$", "</metadata>", "]]>", `"'\`, "&amp;",
		"😀", "日本語", "×", "a\r\n\tb", " padded ", "xmlns", "instance", "\u2028"} {
		metadata[text] = text
	}
	instance.Metadata = registry.MetadataOf(metadata)
	checkReadable(t, itemOf(&instance, ""))
	for _, format := range []Format{JSON, XML} {
		got, err := DecodeInstance(Style{Format: format}.AppendInstance(nil, itemOf(&instance, registry.Down)), format.ContentType())
		if diff := gocmp.Diff(Decoded{Instance: &instance, Override: registry.Down, Action: Added}, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", format.ContentType(), err, diff)
		}
	}
}

func TestNoCharacterMakesAListUnreadable(t *testing.T) {
	instance := *sampleInstance
	metadata := map[string]string{"": "no name", classKey: "java.lang.Thread", "\xff": "\xff"}
	for r := rune(0); r <= 0x10100; r += 64 {
		var run []rune
		for c := r; c < r+64; c++ {
			run = append(run, c)
		}
		metadata[string(run)] = string(run)
	}
	for _, letters := range nameLetters.R16 {
		metadata[string(rune(letters.Lo))], metadata[string(rune(letters.Hi))] = "first", "last"
	}
	instance.Metadata = registry.MetadataOf(metadata)
	instance.App, instance.ID = "<\x00>", "\x1b\uFFFE\""
	checkReadable(t, itemOf(&instance, ""))
	if text := (Style{}).AppendInstance(nil, itemOf(&instance, "")); bytes.Contains(text, []byte("java.lang.Thread")) {
		t.Error("a Java class was passed on in metadata")
	}
}

func TestPrometheusGetsMetadataWithLittleEscaping(t *testing.T) {
	const text = `say "it's" a\b`
	if got := string(appendXMLText(nil, text)); got != text {
		t.Errorf("got %s", got)
	}
}

// fuzzReader checks that whatever is accepted can be read by everyone, and reads back the same.
func fuzzReader(f *testing.F, format Format, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		sent, err := DecodeInstance(body, format.ContentType())
		if err != nil {
			return
		}
		item := itemOf(sent.Instance, sent.Override)
		checkReadable(t, item)
		again, err := DecodeInstance(Style{}.AppendInstance(nil, item), asJSON)
		want := *sent.Instance
		want.AppGroupName = strings.ToUpper(want.AppGroupName)
		want.RenewalInterval = cmp.Or(want.RenewalInterval, registry.DefaultRenewalInterval)
		want.LeaseDuration = cmp.Or(want.LeaseDuration, registry.DefaultLeaseDuration)
		if diff := gocmp.Diff(&want, again.Instance); err != nil || diff != "" {
			t.Fatalf("JSON does not read back: %v\n%s", err, diff)
		}
		for key, value := range want.Metadata.All {
			if key == "" || strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
				return // XML cannot carry it
			}
		}
		again, err = DecodeInstance(Style{Format: XML}.AppendInstance(nil, item), asXML)
		if err == nil && want.Metadata != again.Instance.Metadata {
			t.Fatalf("XML metadata reads back as %q, want %q", again.Instance.Metadata, want.Metadata)
		}
	})
}

func FuzzJSON(f *testing.F) {
	fuzzReader(f, JSON, sample(f, "json"), with(`"port":"1","metadata":{"a_b:$":[1],"é":"\u0001"}`),
		with(`"dataCenterInfo":{"name":"Amazon","metadata":{"a":"b"}}`))
}

func FuzzXML(f *testing.F) {
	fuzzReader(f, XML, sample(f, "xml"), `<?xml version="1.0" encoding="latin1"?><instance><app>a</app><hostName>h</hostName><ipAddr>::1</ipAddr>`+
		`<dataCenterInfo><name>Amazon</name></dataCenterInfo><metadata><a_.0020_-><![CDATA[<]]></a_.0020_-><b><c/></b></metadata></instance>`)
}

func BenchmarkEncode(b *testing.B) {
	item := itemOf(sampleInstance, "")
	for name, format := range map[string]Format{"json": JSON, "xml": XML} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var buf []byte
			for b.Loop() {
				buf = Style{Format: format}.AppendInstance(buf[:0], item)
			}
		})
	}
}
