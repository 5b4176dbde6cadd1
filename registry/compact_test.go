package registry

import (
	"reflect"
	"testing"
)

func TestACompactRecordKeepsEachPart(t *testing.T) {
	version := Version{Time: 1, Node: "a"}
	whole := reflect.ValueOf(Record{
		Key: Key{App: "A", ID: "1"}, Registration: Registration{Version: version}, Override: Override{Version: version},
		Edits: map[string]Edit{"zone": {Version: version}}, Sharing: Sharing{Version: version}, Cancelled: version,
	})
	for field, value := range whole.Fields() {
		if value.IsZero() {
			t.Fatalf("this test lacks a value for %s", field.Name)
		}
		var record Record
		reflect.ValueOf(&record).Elem().FieldByIndex(field.Index).Set(value)
		if got := new(record.Compact()).Expand(); !reflect.DeepEqual(got, record) {
			t.Errorf("%+v came back as %+v", record, got)
		}
	}
}
