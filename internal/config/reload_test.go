package config

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/watch"
)

func TestEachEditOfAPolicyFileIsAppliedBesideABusyFile(t *testing.T) {
	s := newSite(t)
	s.must(s.load())
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { watch.Paths(ctx, zap.NewNop(), s.loader.Files, func() { s.loader.Reload(zap.NewNop()) }) })

	for _, edit := range [][2]string{{"a", "first"}, {"a", "second"}, {"new", "third"}} {
		s.write("teams/"+edit[0]+".yaml", "services: {"+edit[1]+": {}}\n")
		for tick := time.Tick(10 * time.Millisecond); !slices.Contains(s.loader.Current().Policy.Names(), edit[1]); <-tick {
			s.must(ctx.Err())
			s.write("teams/"+rand.Text()+".log", "")
		}
	}
}
