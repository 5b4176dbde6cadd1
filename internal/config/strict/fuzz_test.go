package strict

import (
	"reflect"
	"testing"

	"go.yaml.in/yaml/v3"
)

func FuzzWhatIsDecodedReadsBackFromItsPlainForm(f *testing.F) {
	f.Add(clean)
	f.Add("any: {a: [1, 1.5, '2', true, 1e99, &x {b: c}], d: {<<: [*x]}}\nservices: {'null': {hosts: '~', Sticky: on}}")
	f.Add("any: &a [*a, *a]")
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
		written, err := yaml.Marshal(Plain(first))
		if _, problems := Decode("f.yaml", written, &again); err != nil || problems != nil || !reflect.DeepEqual(first, again) {
			t.Fatalf("%#v reads back as %#v from:\n%s\n%v %v", first, again, written, err, problems)
		}
	})
}
