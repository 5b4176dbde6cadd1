package strict

import (
	"reflect"
	"testing"
)

func FuzzWhatIsDecodedIsEncodedAndReadsBack(f *testing.F) {
	f.Add(clean)
	f.Add("any: {a: [1, 1.5, '2', true, 1e99, &x {b: c}], d: {<<: [*x]}}\nservices: {'null': {hosts: '~', Sticky: on}}")
	f.Add("any: &a [*a, *a]")
	f.Add(`any: {'<<': a}`)
	f.Add(`any: {a: "\tb\nc"}`)
	f.Add(`any: {a: [" b\nc"]}`)
	f.Add(`any: {a: ["\nb"], c: "\n"}`)
	f.Add(`any: {a: 4503599627370497, b: 0x10, c: 1e-9}`)
	type file struct {
		Services map[string]service `yaml:"services"`
		Any      map[string]any     `yaml:"any"`
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, again file
		if _, problems := Decode("f.yaml", []byte(text), &first); len(problems) > maxProblems {
			t.Fatalf("%d problems are listed", len(problems))
		} else if problems != nil {
			return
		}
		written := Encode(first)
		if _, problems := Decode("f.yaml", written, &again); problems != nil || !reflect.DeepEqual(first, again) {
			t.Fatalf("%#v reads back as %#v from:\n%s\n%v", first, again, written, problems)
		}
	})
}
