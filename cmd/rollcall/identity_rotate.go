package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const (
	rotatePause = 250 * time.Millisecond
	// rotatePatience is how long a step takes before the command says what holds it up, and between such lines.
	rotatePatience = 5 * time.Second
)

var stepTexts = map[identity.Step]string{
	identity.Trusting:  "Step 1 of 3: every sidecar trusts the new root beside the old.",
	identity.Reissuing: "Step 2 of 3: every sidecar gets a certificate under the new root.",
	identity.Retiring:  "Step 3 of 3: every sidecar drops the old root.",
	identity.Done:      "The root is rotated.",
}

func newRotateCommand() *cobra.Command {
	var timeout time.Duration
	var skipSilent bool
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "rotate",
		Short: "Replace the root and every certificate, with no restart and no failed call",
		Long: `Rotate replaces the root in three steps, and waits for every node and every sidecar at each.
It is safe to interrupt, and running it again goes on from the same step. The exit code is 4 if it times out.`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, r *remote, _ []string) error {
		query := url.Values{"start": {"true"}}
		if skipSilent {
			query.Set("skip-silent", "true")
		}
		return rotate(ctx, r, query, time.Now().Add(timeout))
	})
	command.Flags().DurationVar(&timeout, "timeout", 10*time.Minute, "how long to wait in all")
	command.Flags().BoolVar(&skipSilent, "skip-silent", false, "do not wait for sidecars, nodes and regions that are silent; any that still runs fails calls until it is back")
	return command
}

// rotate outlasts a server's restart once the rotation has begun.
func rotate(ctx context.Context, r *remote, query url.Values, deadline time.Time) error {
	var last identity.Progress
	var heldUp string
	for explainAt := time.Now(); ; {
		asked := time.Now()
		progress, err := jsonapi.CallAny[identity.Progress](ctx, r.servers, http.MethodPost, identity.RotateRoute, query)
		switch {
		case err != nil && (query.Has("start") || jsonapi.IsFinal(err)):
			return err
		case err != nil:
			heldUp = err.Error()
		case progress.Step == "":
			return errors.New("the server knows of no rotation; run the command again")
		default:
			query.Del("start")
			if progress.Step != last.Step && !r.wantsJSON() {
				r.out.line("%s", stepTexts[progress.Step])
				explainAt = time.Now().Add(rotatePatience)
			}
			last, heldUp = progress, describeHoldUp(progress)
		}
		if timedOut := time.Now().After(deadline); last.Step == identity.Done || timedOut {
			if r.wantsJSON() {
				if err := r.out.json(last); err != nil {
					return err
				}
			}
			if last.Step == identity.Done {
				return nil
			}
			return exitError{exitUnconfirmed, fmt.Errorf("the rotation is not finished, and calls are safe meanwhile; run the command again to go on. %s", heldUp)}
		}
		if heldUp != "" && time.Now().After(explainAt) {
			r.errOut.line("%s", heldUp)
			explainAt = time.Now().Add(3 * rotatePatience)
		}
		// An answer about thousands of sidecars takes the server a while, and it has their certificates to sign.
		if !wait.For(ctx, min(rotatePause+4*time.Since(asked), rotatePatience)) {
			return exitError{exitUnconfirmed, errors.New("interrupted; run the command again to go on")}
		}
	}
}

func describeHoldUp(progress identity.Progress) string {
	var names []string
	for _, node := range progress.Unanswered {
		names = append(names, "node "+node.Node+" (no answer)")
	}
	for _, node := range progress.Nodes {
		names = append(names, "node "+node)
	}
	for _, holder := range progress.Sidecars {
		if holder.Silent {
			names = append(names, holder.String()+" (silent)")
		} else {
			names = append(names, holder.String())
		}
	}
	if names == nil {
		return ""
	}
	text := "Waiting for " + words.Examples(names) + "."
	if len(progress.Unanswered) > 0 || slices.ContainsFunc(progress.Sidecars, func(h identity.Holder) bool { return h.Silent }) {
		text += " If they are gone for good, pass --skip-silent."
	}
	return text
}
