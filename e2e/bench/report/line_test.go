package report

import (
	"strings"
	"testing"
)

func TestLinesAreJudgedByTheirMedians(t *testing.T) {
	for want, line := range map[string]Line{
		"2 ms (1–90) | peer: 4 ms | 2× better | 2× better | met":                 {Unit: Seconds, Ours: Series{0.09, 0.001, 0.002}, Theirs: Series{0.004}, Times: 2},
		"12,300/s | peer: 24,700/s | 2× worse | 2× better | **missed**":          {Unit: PerSecond, Ours: Series{12345}, Theirs: Series{24690}, Times: 2},
		"12 µs | peer: 10 µs | 1.2× worse | within 1.25× | met":                  {Unit: Seconds, Ours: Series{12e-6}, Theirs: Series{10e-6}, Times: 0.8},
		"100 MiB | peer: 900 MiB | 9× better | 5× better, under 100 MiB | **mis": {Unit: MiB, Ours: Series{100}, Theirs: Series{900}, Times: 5, Under: 100},
		"0 calls | peer: 2 calls | 2× better | 5× better | met":                  {Unit: Calls, Ours: Series{0}, Theirs: Series{2}, Times: 5},
		"1 calls | peer: 0 calls |  |  | ":                                       {Unit: Calls, Ours: Series{1}, Theirs: Series{0}, Times: 5},
		"1.5 s |  |  |  | ":                                                      {Unit: Seconds, Ours: Series{1.5}, Times: 10},
	} {
		line.Peer = "peer"
		if got := strings.Join(line.cells()[1:], " | "); !strings.HasPrefix(got, want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestBadCallsStandSideBySide(t *testing.T) {
	calls := func(work, peer string, ours, theirs, times float64) Line {
		return Line{Work: work, Unit: Calls, Ours: Series{ours}, Peer: peer, Theirs: Series{theirs}, Times: times}
	}
	got := Section{"Faults", []Line{calls("Frozen", "b", 2, 12, 5), calls("Frozen", "a", 2, 80, 0), calls("Slow", "b", 30, 60, 5)}}.Markdown()
	const want = `### Faults

| Fault | Rollcall | a | b | Against the best | Target |  |
|---|---|---|---|---|---|---|
| Frozen | 2 | 80 | 12 | 6× better | 5× better | met |
| Slow | 30 |  | 60 | 2× better | 5× better | **missed** |
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}
