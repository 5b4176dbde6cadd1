package traffic

import "testing"

func TestALinkWhoseCallsAreTurnedAwayIsNotOK(t *testing.T) {
	rows := []Row{{Service: "pay", Caller: "web", Health: OK}, {Service: "pay", Caller: "trial", Health: OK}, {Service: "cart", Caller: "web", Health: OK}}
	markRefused(rows, []Refusal{{refusalKey: refusalKey{"pay", "web", NotAllowed}}, {refusalKey: refusalKey{"pay", "trial", WouldRefuse}}})
	if rows[0].Health != Degraded || rows[0].Trouble != "calls are refused by allow" || rows[1].Health != OK || rows[2].Health != OK {
		t.Errorf("got %+v", rows)
	}
}
