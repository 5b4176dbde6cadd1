package mirror_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func TestADrainMadeThroughTheMirrorOutlastsARestartOfItsServer(t *testing.T) {
	drained := func(id int) codec.Item {
		it := item(id, codec.Modified)
		it.Status, it.Override = registry.OutOfService, registry.OutOfService
		return it
	}
	const byCommand, byEurekaAPI, atTheServer, undrainedAtTheServer, cancelled = 0, 1, 2, 3, 4
	withMirror(t, func(t *testing.T, r *rig) {
		expectDrained := func(want ...int) {
			t.Helper()
			for id := range 5 {
				if got := r.registry.Get(key(id)).Status; (got == registry.OutOfService) != slices.Contains(want, id) {
					t.Fatalf("instance %d is %s", id, got)
				}
			}
		}
		r.after(0, 20, func(u *upstream) { u.writeStatus = http.StatusOK })
		for _, id := range []int{byCommand, undrainedAtTheServer, cancelled} {
			if err := r.SetOverride(t.Context(), key(id), registry.OutOfService, registry.Origin{}); err != nil {
				t.Fatal(err)
			}
		}
		eureka.NewHandler(eureka.Options{Registry: r.registry, Forward: r.Forward}).ServeHTTP(
			httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/eureka/apps/CART/1/status?value=OUT_OF_SERVICE", nil))
		r.after(time.Second, 20, func(u *upstream) { u.change(drained(0), drained(1), drained(2), drained(3), drained(4)) })
		r.after(time.Second, 19, func(u *upstream) {
			u.change(item(undrainedAtTheServer, codec.Modified), item(cancelled, codec.Deleted))
		})
		r.after(time.Second, 20, func(u *upstream) { u.change(item(cancelled, codec.Added)) })
		expectDrained(byCommand, byEurekaAPI, atTheServer)

		r.after(time.Second, 20, restart)
		r.after(40*time.Second, 20, func(u *upstream) { // the server's cache hides what it is sent meanwhile
			u.writes = nil
			for id := range 20 {
				u.change(item(id, codec.Added))
			}
		})
		r.after(time.Second, 21, func(u *upstream) { u.change(item(20, codec.Added)) })
		expectDrained(byCommand, byEurekaAPI)
		want := []string{
			"mirror PUT http://one/eureka/apps/CART/0/status?value=OUT_OF_SERVICE",
			"mirror PUT http://one/eureka/apps/CART/1/status?value=OUT_OF_SERVICE",
		}
		if got := slices.Sorted(slices.Values(r.upstream.writes)); !slices.Equal(got, want) {
			t.Errorf("the server got %q, want %q", got, want)
		}

		// The second is undrained at the server before its lists have ever shown it.
		r.after(2*time.Minute, 21, func(u *upstream) { u.change(drained(byCommand)) })
		expectDrained(byCommand)
	})
}
