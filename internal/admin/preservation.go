package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Preservation says what self-preservation holds, and why.
type Preservation struct {
	Enabled bool `json:"enabled"`
	On      bool `json:"on"`
	// Fallen of Total leases have lately fallen silent and not come back. Some may have been evicted since.
	Fallen int `json:"fallen"`
	Total  int `json:"total"`
	// Silent leases are overdue now, and Held of them have run out.
	Silent int `json:"silent"`
	Held   int `json:"held"`
	// Holds has an entry for each reason in use.
	Holds []Holds `json:"holds"`
}

// Holds counts the leases that are held for one reason.
type Holds struct {
	Reason      registry.HoldReason `json:"reason"`
	Explanation string              `json:"explanation"`
	Leases      int                 `json:"leases"`
	// Until is when the last of them is evicted, if nothing changes.
	Until time.Time `json:"until"`
}

func (a *API) preservation() Preservation {
	state := a.opts.Registry.Preservation()
	p := Preservation{
		Enabled: state.Enabled, On: state.On, Fallen: state.Fallen, Total: state.Total,
		Silent: a.index.countSilent(), Held: len(state.Held), Holds: []Holds{},
	}
	for _, hold := range state.Held {
		i := slices.IndexFunc(p.Holds, func(h Holds) bool { return h.Reason == hold.Reason })
		if i < 0 {
			i, p.Holds = len(p.Holds), append(p.Holds, Holds{Reason: hold.Reason, Explanation: hold.Reason.Explain()})
		}
		if p.Holds[i].Leases++; hold.Until.After(p.Holds[i].Until) {
			p.Holds[i].Until = hold.Until
		}
	}
	return p
}

func (p Preservation) verdict() Verdict {
	switch {
	case p.Held > 0:
		return Verdict{Caution, words.Plural(p.Held, "lease") + " held"}
	case p.Silent > 0:
		return Verdict{Caution, words.Plural(p.Silent, "lease") + " silent"}
	}
	return Verdict{Good, "nothing held"}
}

// warning has no lines once the silent leases have gone, though the guard stays on for a while.
func (p Preservation) warning(now time.Time) Warning {
	w := Warning{Kind: "held", Tone: Caution, Title: "Self-preservation is holding leases"}
	for _, holds := range p.Holds {
		w.Lines = append(w.Lines, fmt.Sprintf("%s until %s, which is in %s: %s", words.Plural(holds.Leases, "lease"),
			holds.Until.UTC().Format("Jan 2 15:04 MST"), words.Span(holds.Until.Sub(now)), holds.Explanation))
	}
	if p.On {
		w.Title = "Self-preservation is on"
		if waiting := p.Silent - p.Held; waiting > 0 {
			w.Lines = append(w.Lines, "not yet run out, and may be held then: "+words.Plural(waiting, "silent lease"))
		}
	}
	return w
}
