package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/backup"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
)

func (n *node) serveBackups() {
	writable := func(ctx context.Context) error {
		if n.backend.writer != nil {
			return jsonapi.BadRequest("this server is a mirror, and stores no registry of its own")
		}
		return n.backend.CatchUp(ctx, true)
	}
	server := &backup.Server{
		Registry: n.registry, Log: n.log, Writable: writable,
		// A restore would have sidecars trust another cluster's roots, or one that has since been retired.
		LeftOut:  []string{identity.DecisionPrefix},
		Complete: func(ctx context.Context) error { return cmp.Or(writable(ctx), n.gate.Err()) },
	}
	n.handle("GET "+jsonapi.Prefix+backup.BackupRoute, auth.Operate, http.HandlerFunc(server.ServeBackup))
	n.handle("POST "+jsonapi.Prefix+backup.RestoreRoute, auth.Operate, http.HandlerFunc(server.ServeRestore))
}
