package auth

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

const checkTime = 100 * time.Millisecond

// slowGuard has one core for passwords, on which a check takes checkTime. The right password is "right".
func slowGuard(t *testing.T) (g *Guard, config access.Config, checks *atomic.Int64) {
	config = credentialsOf(withToken("proxy", Read), access.Credential{Name: "cart", Roles: []Role{Read}, Hashes: []string{passwordHash(t, "right")}})
	g, checks = newGuard(t, onLoopback(config)), new(atomic.Int64)
	g.checker.cores = make(chan struct{}, 1)
	g.checker.compare = func(_, guess []byte) error {
		checks.Add(1)
		time.Sleep(checkTime)
		if string(guess) != "right" {
			return errors.New("wrong")
		}
		return nil
	}
	return g, config, checks
}

func TestAFleetCostsOneCheckOfEachPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, config, checks := slowGuard(t)
		fleet := func(password string, want int) {
			var callers sync.WaitGroup
			for range 200 {
				callers.Go(func() { expectStatus(t, g, Read, basic("cart", password), want) })
			}
			callers.Wait()
		}
		fleet("stale", http.StatusUnauthorized)
		fleet("right", http.StatusOK)
		update(t, g, config)
		fleet("right", http.StatusOK)
		fleet("new guess", http.StatusUnauthorized)
		if checks.Load() != 2 {
			t.Errorf("%d checks", checks.Load())
		}
	})
}

func TestAFloodOfGuessesStarvesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _, _ := slowGuard(t)
		var flood sync.WaitGroup
		for i := range 1000 {
			flood.Go(func() {
				from := fmt.Sprintf("[2001:db8::%x]:1", i) // one host's /64
				if w := serve(g, Read, newRequest(http.MethodGet, from, basic("cart", fmt.Sprint(i)))); w.Code != http.StatusUnauthorized {
					t.Errorf("a guess got %d", w.Code)
				}
			})
		}
		synctest.Wait()
		start := time.Now()
		expectStatus(t, g, Read, "Bearer proxy-token", http.StatusOK)
		if took := time.Since(start); took != 0 {
			t.Errorf("a token waited %v", took)
		}
		expectStatus(t, g, Read, basic("cart", "right"), http.StatusOK)
		flood.Wait()
		if took := time.Since(start); took > 3*checkTime {
			t.Errorf("the right password, and the queue behind it, took %v", took)
		}
		if len(g.checker.turns) != 0 {
			t.Errorf("%d sources are remembered", len(g.checker.turns))
		}
	})
}

func TestGuessesDoNotQueueForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, _, _ := slowGuard(t)
		var flood sync.WaitGroup
		var busy atomic.Int64
		start := time.Now()
		for i := range 1000 {
			flood.Go(func() {
				if serve(g, Read, newRequest(http.MethodGet, remote, basic("cart", fmt.Sprint(i)))).Code == http.StatusTooManyRequests {
					busy.Add(1)
				}
			})
		}
		flood.Wait()
		checked := int64(maxPasswordWait / checkTime)
		if took := time.Since(start); took > maxPasswordWait+2*checkTime || busy.Load() > 1000-checked+1 || busy.Load() == 0 {
			t.Errorf("took %v, and %d were told to try again", took, busy.Load())
		}
	})
}
