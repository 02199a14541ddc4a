package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/internal/console"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Back a cluster up, check the backup, and restore from it",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(backupRunCommand(), backupVerifyCommand(), backupRestoreCommand())
	return cmd
}

// backupReader is what the verbs that read a backup have in common.
type backupReader struct {
	archiveDir string
	json       bool
}

func (r *backupReader) addFlags(cmd *cobra.Command) {
	cmd.Args = cobra.ExactArgs(1)
	cmd.Flags().StringVar(&r.archiveDir, "archive-dir", "", "the backup's archive, if it is not DIR/archive")
	cmd.Flags().BoolVar(&r.json, "json", false, "print the report as JSON")
}

func (r *backupReader) files(cmd *cobra.Command, dir string) backup.Files {
	return backup.Files{Dir: dir, ArchiveDir: r.archiveDir, Progress: console.Bar(cmd.ErrOrStderr())}
}

func (r *backupReader) print(cmd *cobra.Command, verb string, report backup.Report) error {
	out := console.Console{Out: cmd.OutOrStdout(), JSON: r.json}
	return out.Print(report, func(w io.Writer) {
		console.Row(w, verb+" position", report.Position)
		console.Row(w, "time", report.Time.Format(time.RFC3339Nano))
		console.Row(w, "term", report.Term)
		console.Row(w, "log", fmt.Sprintf("%s from position %d", console.Size(report.Position-report.Start), report.Start))
		console.Row(w, "snapshots", fmt.Sprint(report.Snapshots))
		if !report.Checksummed {
			console.Row(w, "checksums", "some frames have none, so only their headers were checked")
		}
		if report.Unconfirmed > 0 {
			console.Row(w, "unconfirmed", console.Size(report.Unconfirmed)+" more arrived, but may not have been committed")
		}
		for _, problem := range report.Problems {
			console.Row(w, "problem", problem)
		}
	})
}

func backupVerifyCommand() *cobra.Command {
	var reader backupReader
	cmd := &cobra.Command{
		Use:   "verify DIR",
		Short: "Read all of a backup, and print the position and time that it restores to",
		Long: `Read all of a backup, and print the position and time that it restores to.

It checks every checksum, that the log has no gap, and that each snapshot is whole.
It needs no cluster, writes nothing, and exits with status 1 if it finds damage.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := backup.Verify(cmd.Context(), reader.files(cmd, args[0]))
			if report.Position == 0 {
				return err
			}
			return errors.Join(err, reader.print(cmd, "restores to", report))
		},
	}
	reader.addFlags(cmd)
	return cmd
}

func backupRestoreCommand() *cobra.Command {
	var (
		reader           backupReader
		cfg              backup.RestoreConfig
		newCluster, join bool
		until            string
	)
	cmd := &cobra.Command{
		Use:   "restore DIR (--new-cluster | --join) --to MEMBER-DIR...",
		Short: "Write members' directories from a backup",
		Long: `Write directories on which Skein or Java members start.

With --new-cluster the restored members outrank every member of the old cluster,
so whatever that has beyond the restored point is given up. Restore each of them
from the same stopped backup, with the same flags.

With --join the member catches up with a cluster that is still running.`,
		Example: "  skein backup restore /backup/orders --new-cluster --to /var/lib/orders --time 2027-01-02T08:00:00Z",
	}
	reader.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&cfg.To, "to", nil, "a member's directory, empty or missing; may be repeated")
	flags.BoolVar(&newCluster, "new-cluster", false, "replace the cluster")
	flags.BoolVar(&join, "join", false, "seed a member of a running cluster")
	flags.Int64Var(&cfg.Position, "position", 0, "keep the entries that end at or before this log position")
	flags.StringVar(&until, "time", "", "keep the entries up to this cluster time, in RFC 3339 form")
	flags.IntVar(&cfg.TermJump, "term-jump", 0, fmt.Sprintf("terms by which a new cluster outranks the old one (default %d)", backup.DefaultTermJump))
	cmd.MarkFlagsMutuallyExclusive("new-cluster", "join")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		for _, name := range []string{"position", "term-jump"} {
			if flags.Changed(name) && flags.Lookup(name).Value.String() == "0" {
				return fmt.Errorf("--%s is 0, but must be above 0", name)
			}
		}
		if flags.Changed("time") {
			if cfg.Time, err = time.Parse(time.RFC3339Nano, until); err != nil || cfg.Time.IsZero() {
				return fmt.Errorf("--time is %q, but must be like 2027-01-02T08:00:00Z", until)
			}
		}
		if newCluster {
			cfg.Purpose = backup.NewCluster
		} else if join {
			cfg.Purpose = backup.Join
		}
		cfg.From = reader.files(cmd, args[0])
		report, err := backup.Restore(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		return reader.print(cmd, "restored to", report)
	}
	return cmd
}
