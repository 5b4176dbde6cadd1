package admin

import (
	"context"
	"net/url"
)

// ForgetProxy tells every node that a proxy has stopped, since it may have been connected to any. A node that does
// not answer goes on taking it for disconnected.
func (a *API) ForgetProxy(ctx context.Context, id, address string) error {
	_, _, err := a.askForget(context.WithoutCancel(ctx), url.Values{"id": {id}, "address": {address}})
	return err
}

func (a *API) localForget(_ context.Context, query url.Values) (struct{}, error) {
	id, address := query.Get("id"), query.Get("address")
	a.opts.XDS.Forget(id, address)
	if a.views != nil {
		a.views.NoteStopped(id, address)
	}
	return struct{}{}, nil
}
