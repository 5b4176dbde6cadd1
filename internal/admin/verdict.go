package admin

// Tone is how good or bad something is. Good is only for what is known to be good.
type Tone string

// The tones. Neutral is for what is not known, and for what is neither good nor bad.
const (
	Good    Tone = "good"
	Caution Tone = "warn"
	Bad     Tone = "bad"
	Info    Tone = "info"
	Neutral Tone = "plain"
)

// Verdict judges something in a few words. The dashboard and the CLI show it as it is.
type Verdict struct {
	Tone Tone   `json:"tone"`
	Text string `json:"text"`
}

// Warning is something that needs an operator's attention.
type Warning struct {
	// Kind labels each of Lines in the CLI, and Title heads them in the dashboard.
	Kind  string   `json:"kind"`
	Tone  Tone     `json:"tone"`
	Title string   `json:"title"`
	Lines []string `json:"lines"`
	// Services are those that it concerns, if it concerns only some.
	Services []string `json:"services,omitempty"`
}

// Fact is a line of the status that needs no attention.
type Fact struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// AddWarnings adds a source of the status's warnings, which must not wait for the network. Call it before serving.
func (a *API) AddWarnings(source func() []Warning) { a.warners = append(a.warners, source) }

// AddFacts is AddWarnings for facts.
func (a *API) AddFacts(source func() []Fact) { a.informers = append(a.informers, source) }
