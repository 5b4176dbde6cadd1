package admin

// View is a migration view on this node.
type View struct {
	Name string `json:"name"`
	// Callers counts the addresses that have fetched it lately.
	Callers  int           `json:"callers"`
	Services []ViewService `json:"services"`
}

// ViewService is one service's progress in a view.
type ViewService struct {
	Name string `json:"name"`
	Port uint16 `json:"port,omitempty"`
	// State is a word or two, shown as it is.
	State string `json:"state"`
	// Problem says why the service is not moved, or what puts the move at risk.
	Problem string `json:"problem,omitempty"`
	// Sidecars counts those that have the listener, are yet to accept it, or reject it.
	Sidecars Tally `json:"sidecars"`
}

// SetViews says how to describe the views, which need the API in order to exist. Call it before serving.
func (a *API) SetViews(describe func() []View) { a.views = describe }
