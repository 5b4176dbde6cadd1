package admin

// SetViews sets Options.Views, for views that need the API in order to exist. Call it before serving.
func (a *API) SetViews(describe func() []View) { a.opts.Views = describe }
