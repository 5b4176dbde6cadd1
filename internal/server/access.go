package server

import (
	"net/http"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
)

// guardAccess refuses unsafe settings, so it comes before anything is bound.
func (n *node) guardAccess() (err error) {
	s := n.settings
	n.guard, err = auth.New(auth.Options{
		Config:         n.loader.Current().Access,
		AllowAnonymous: s.AllowAnonymous,
		EurekaAddr:     s.EurekaAddr,
		XDSAddr:        s.XDSAddr,
		EurekaTLS:      auth.TLSFiles{Cert: s.TLSCert, Key: s.TLSKey, ClientCA: s.TLSClientCA},
		XDSTLS:         auth.TLSFiles{Cert: s.XDSTLSCert, Key: s.XDSTLSKey, ClientCA: s.XDSTLSClientCA},
		MaxConnections: s.MaxConnections,
		Log:            n.log,
	})
	if err != nil {
		return err
	}
	if s.DNSAddr != "" {
		if err := n.guard.CheckDNS(s.DNSAddr); err != nil {
			return err
		}
	}
	n.spawn(n.guard.Run)
	n.reloaders = append(n.reloaders, func(next *config.Config) {
		if err := n.guard.Update(next.Access); err != nil {
			n.log.Error("access settings not applied", zap.Error(err))
		}
	})
	n.handle("GET /api/v1/anonymous", auth.Operate, http.HandlerFunc(n.guard.ServeAnonymous))
	return nil
}

// handle adds a route for callers with a role. The handler learns who called from auth.CallerOf.
func (n *node) handle(pattern string, role auth.Role, handler http.Handler) {
	n.mux.Handle(pattern, n.guard.Require(role, handler))
}
