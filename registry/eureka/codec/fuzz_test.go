package codec

import (
	"encoding/json"
	"encoding/xml"
	"testing"
	"unicode/utf8"
)

func FuzzAListHoldsTheInstancesThatReadAlone(f *testing.F) {
	var wrapped struct{ Instance json.RawMessage }
	if err := json.Unmarshal([]byte(sample(f, "json")), &wrapped); err != nil {
		f.Fatal(err)
	}
	one := string(wrapped.Instance)
	f.Add([]byte(`{"applications":{"versions__delta":"3","application":[{"name":"A","instance":[` + one + `,{}]}]}}`))
	f.Add([]byte(`{"applications":{"application":{"name":"A","instance":` + one + `}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		list, err := DecodeList(text)
		if err != nil {
			return
		}
		// Callers rely on this count to bound what decoding takes. A lone object is a member, and no item.
		if items, members, _ := CountItems(text, len(text)); len(list.Instances)+len(list.Rejected) > items+members {
			t.Fatalf("%d instances and %d errors came from %d items and %d members", len(list.Instances), len(list.Rejected), items, members)
		}
		for _, sent := range list.Instances {
			again, err := DecodeInstance(Style{}.AppendInstance(nil, itemOf(sent.Instance, sent.Override)), asJSON)
			if err != nil || again.Instance.Key != sent.Instance.Key || again.Instance.Metadata != sent.Instance.Metadata {
				t.Fatalf("%+v reads back as %+v: %v", sent.Instance, again.Instance, err)
			}
		}
	})
}

func FuzzAMetadataKeyIsAnXMLNameAndReadsBack(f *testing.F) {
	for _, key := range []string{"management.port", "_-$__", "1a:b", "_.0041", "é😀"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if unescaped := unescapeXMLName(key); len(unescaped) > len(key) {
			t.Fatalf("as a name, it grows to %q", unescaped)
		}
		if key == "" || !utf8.ValidString(key) {
			return
		}
		name := string(appendXMLName(nil, key))
		var element struct{ XMLName xml.Name }
		if err := xml.Unmarshal([]byte("<"+name+"/>"), &element); err != nil || unescapeXMLName(element.XMLName.Local) != key {
			t.Fatalf("%s reads back as %q: %v", name, unescapeXMLName(element.XMLName.Local), err)
		}
	})
}
