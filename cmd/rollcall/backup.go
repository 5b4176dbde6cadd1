package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-mesh/rollcall/internal/backup"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

var completeFiles = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)

func newBackupCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:               "backup FILE",
		Short:             "Save a running server's instances, drains and metadata edits to a file",
		Long:              "Backup saves a running server's instances, drains and metadata edits. A FILE of - is standard output.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeFiles,
	}, func(ctx context.Context, r *remote, args []string) error {
		file, err := jsonapi.Try(ctx, r.servers, func(server *jsonapi.Client) (*backup.File, error) { return backup.Fetch(ctx, server) })
		if err != nil {
			return err
		}
		name, summary := args[0], r.out
		if name == "-" {
			name, summary, err = "standard output", r.errOut, file.Write(r.out)
		} else {
			err = file.Save(name)
		}
		if err != nil {
			return fmt.Errorf("the backup was not saved: %w", err)
		}
		if r.wantsJSON() {
			return summary.json(file.Header)
		}
		summary.line("Saved %s to %s.", words.Plural(file.Instances, "instance"), name)
		return nil
	})
	return command
}

func newRestoreCommand() *cobra.Command {
	command, _ := newRemoteCommand(&cobra.Command{
		Use:   "restore FILE",
		Short: "Merge a backup into a running server",
		Long: "Restore adds what the server lacks, and undoes nothing that was written after the backup. An instance whose lease\n" +
			"has run out since then is not listed, but is still drained if it returns. It is safe to run twice.\n" +
			"A FILE of - is standard input.",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeFiles,
	}, func(ctx context.Context, r *remote, args []string) error {
		file, err := readBackup(args[0])
		if err != nil {
			return err
		}
		restored, err := jsonapi.Try(ctx, r.servers, func(server *jsonapi.Client) (backup.Restored, error) { return file.Restore(ctx, server) })
		if err != nil {
			return err
		}
		if r.wantsJSON() {
			return r.out.json(restored)
		}
		r.out.line("Restored %s from the backup of %s.", words.Plural(restored.Leases, "instance"), file.TakenAt.Format(time.RFC3339))
		if restored.Waiting > 0 {
			r.out.line("Restored %s for instances that are not registered now.", words.Plural(restored.Waiting, "override"))
		}
		if restored.Decisions > 0 {
			r.out.line("Restored %s, such as the state of a rollout.", words.Plural(restored.Decisions, "decision"))
		}
		if restored.Unchanged > 0 {
			r.out.line("Skipped %s that had ended, or that the server has the same or newer.", words.Plural(restored.Unchanged, "instance"))
		}
		return nil
	})
	return command
}

func readBackup(path string) (_ *backup.File, err error) {
	name, source := "standard input", os.Stdin
	if path != "-" {
		if source, err = os.Open(path); err != nil {
			return nil, err
		}
		defer source.Close()
		name = path
	}
	file, err := backup.Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be restored: %w", name, err)
	}
	return file, nil
}
