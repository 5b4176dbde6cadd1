package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"testing"
	"unicode"
	"unicode/utf8"

	gocmp "github.com/google/go-cmp/cmp"
)

func FuzzTheTreeHoldsWhatEncodingJSONReads(f *testing.F) {
	for _, seed := range []string{
		sample(f, "json"), `{"a":1,"a":[null,true,-1.50e3,{}],"\u0061\n":"\ud83d \ud83d\ude00"} `,
		``, `[1,]`, `{"a"}`, `{1:2}`, `[}`, `{"a":1]`, `nul`, `"a`, `01`, `{} x`,
	} {
		f.Add([]byte(seed))
	}
	read := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // the text is valid
		return value
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p := newParser()
		defer p.release()
		root, err := p.parseJSON(text)
		switch valid := utf8.Valid(text) && json.Valid(bytes.TrimRightFunc(text, unicode.IsSpace)); {
		case errors.Is(err, errTooDeep):
		case valid != (err == nil):
			t.Fatalf("valid is %v, and the error is %v", valid, err)
		case valid && !reflect.DeepEqual(read(root.jsonText()), read(text)):
			t.Fatalf("read as %s", root.jsonText())
		}
	})
}

func TestADecodedInstanceBorrowsNothing(t *testing.T) {
	for _, format := range []string{"json", "xml"} {
		body := []byte(sample(t, format))
		first, err := DecodeInstance(body, "application/"+format)
		if err != nil {
			t.Fatal(err)
		}
		clear(body)
		_, _ = DecodeInstance(bytes.Repeat([]byte("1"), len(body)), asJSON) // it overwrites the parser's copy
		if diff := gocmp.Diff(sampleInstance, first.Instance); diff != "" {
			t.Errorf("%s:\n%s", format, diff)
		}
	}
}

func BenchmarkDecodeList(b *testing.B) {
	text := Style{}.AppendList(nil, Header{}, slices.Repeat([]Item{itemOf(sampleInstance, "")}, 10_000))
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if list, err := DecodeList(text); err != nil || len(list.Instances) != 10_000 {
			b.Fatal(err, list.Rejected)
		}
	}
}
