package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestFilterConfigKeepsItsTypesAndIsHiddenInChanges(t *testing.T) {
	const text = `gateways: {edge: {filters: [{name: f, type: a.B, config: {n: 1.5, s: "1", b: true, big: 9007199254740993, l: [{k: hunter2}]}}]}}`
	file, problems := decodePolicy("f", []byte(text))
	if problems != nil {
		t.Fatal(problems)
	}
	gateway := file.Gateways["edge"]
	want := map[string]any{"n": 1.5, "s": "1", "b": true, "big": "9007199254740993", "l": []any{map[string]any{"k": "hunter2"}}}
	saved, _ := decodePolicy("f", []byte(policyText(file.File.File)))
	if !reflect.DeepEqual(gateway.Filters[0].Config, want) || !reflect.DeepEqual(saved.Gateways["edge"], gateway) {
		t.Errorf("read as %v, and saved as %v", gateway, saved.Gateways)
	}
	if detail := describe(nil, gateway); strings.Contains(detail, "hunter2") || !strings.Contains(detail, "filters.0.config: unset -> (hidden)") {
		t.Errorf("the change is shown as %s", detail)
	}
	if _, problems := decodePolicy("f", []byte(`gateways: {edge: {filters: [{config: {a: &a [*a, *a]}}]}}`)); problems == nil {
		t.Error("a list that contains itself was read")
	}
}
