package catalog_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

func TestAMassSilenceIsSpreadOutAndDelaysNoOtherChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const services, silentAfter = 1000, 45 * time.Second
		f := newFixture(t, "").run()
		var watched []snapshot.Ref
		for i := range services {
			f.register(instance(fmt.Sprint("s", i), "a", fmt.Sprintf("10.0.%d.%d", i/250, 1+i%250)))
			watched = append(watched, eds(fmt.Sprint("s", i)))
		}
		p := f.open(sidecarNode, watched...)
		time.Sleep(silentAfter + 100*time.Millisecond)
		synctest.Wait()
		early := p.news()
		if len(early) == 0 || len(early) > services/10 {
			t.Fatalf("%d of %d silences were announced at first", len(early), services)
		}

		waiting := watched[slices.IndexFunc(watched, func(ref snapshot.Ref) bool { return !slices.Contains(early, ref) })]
		f.cancel(waiting.Name, "a")
		synctest.Wait()
		if news := p.news(); !slices.Equal(news, []snapshot.Ref{waiting}) {
			t.Errorf("after a cancel in %s: told of %v", waiting.Name, news)
		}

		time.Sleep(4 * time.Second)
		synctest.Wait()
		if told := len(early) + len(p.news()); told != services {
			t.Errorf("%d of %d silences were announced in all", told, services)
		}
	})
}
