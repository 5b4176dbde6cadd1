package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

func TestAnAbandonedCancelUndoesNoRegistrationThatWaitedWithIt(t *testing.T) {
	for drop, want := range map[bool]int{false: http.StatusOK, true: http.StatusBadRequest} {
		synctest.Test(t, func(t *testing.T) {
			reg, filter := registry.New(registry.Options{}), &freezeFilter{drop: drop}
			handler := eureka.NewHandler(eureka.Options{Registry: reg, BeforeWrite: filter.admit})
			send := func(ctx context.Context, method, path, body string) int {
				w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
				r.Header.Set("Content-Type", "application/json")
				handler.ServeHTTP(w, r)
				return w.Code
			}
			register := func() {
				const body = `{"instance":{"instanceId":"a","app":"ORDERS","hostName":"localhost","ipAddr":"127.0.0.1","dataCenterInfo":{"name":"MyOwn"}}}`
				if status := send(t.Context(), http.MethodPost, "/eureka/apps/ORDERS", body); status != http.StatusNoContent {
					t.Errorf("a registration got %d", status)
				}
			}
			register()
			time.Sleep(10 * time.Second) // a freeze, since nothing runs the filter

			var patient sync.WaitGroup
			patient.Go(register)
			synctest.Wait()
			hungUp, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if status := send(hungUp, http.MethodDelete, "/eureka/apps/ORDERS/a", ""); status != want {
				t.Errorf("drop %v: the cancel got %d, want %d", drop, status, want)
			}
			if patient.Wait(); reg.Len() == 0 {
				t.Errorf("drop %v: the instance is gone", drop)
			}
		})
	}
}

func TestOnlyAFreezeDropsAnOperatorsAbandonedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		filter := &freezeFilter{}
		hungUp, cancel := context.WithCancel(t.Context())
		cancel()
		served := func() (served bool) {
			filter.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true })).
				ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(hungUp, http.MethodPost, "/", nil))
			return served
		}
		running, freeze := context.WithCancel(t.Context())
		go filter.run(running)
		if time.Sleep(time.Minute); !served() {
			t.Error("an idle minute was taken for a freeze")
		}
		freeze()
		if time.Sleep(time.Minute); served() {
			t.Error("the write was served after a freeze")
		}
	})
}
