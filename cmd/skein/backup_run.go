package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/props"
)

func backupRunCommand() *cobra.Command {
	var (
		cfg                     backup.Config
		source, credentialsFile string
		asJSON                  bool
		every                   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "run [PROPERTIES-FILE...]",
		Short: "Keep a copy of a cluster's committed log and snapshots",
		Long: `Keep a copy of a cluster's committed log and snapshots until SIGINT or SIGTERM.

It runs its own archive and media driver, as Java's ClusterBackupMediaDriver does,
and takes Java's property names as -Dname=value, from properties files and as
AERON_* variables. It logs each error and tries the next member. An error that
trying again cannot mend ends it with status 1.`,
		Example: "  skein backup run --endpoints node0:9001,node1:9001,node2:9001 --dir /backup/orders",
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&cfg.Endpoints, "endpoints", "", "the members' consensus endpoints, host:port,..., or the whole member list")
	flags.StringVar(&cfg.Dir, "dir", "", "the directory of the backup")
	flags.StringVar(&credentialsFile, "credentials-file", "", "a file that holds the credentials, in place of skein.backup.credentials")
	flags.StringVar(&cfg.Listen, "listen", "", "the host:port to which the cluster sends (default: a free port)")
	flags.StringVar(&source, "source", "", "copy from any member, the leader or a follower (default any)")
	flags.BoolVar(&cfg.FromSnapshot, "from-snapshot", false, "begin a new backup at the latest snapshot, not at the start of the log")
	flags.BoolVar(&cfg.ExternalDriver, "external-driver", false, "use the media driver that is running in aeron.dir")
	flags.BoolVar(&cfg.ExternalArchive, "external-archive", false, "also use the archive that is running on that driver, in DIR/archive")
	flags.DurationVar(&every, "status-interval", time.Second, "how often to print the status, if it has changed")
	flags.BoolVar(&asJSON, "json", false, "print each status as a line of JSON")
	settings := props.AddFlags(flags)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		set, err := settings.Load(files...)
		if err != nil {
			return err
		}
		if every <= 0 {
			return fmt.Errorf("--status-interval is %v, but must be above 0", every)
		}
		cfg.Properties, cfg.Source = set.Values(), backup.Source(strings.ToUpper(source))
		if credentialsFile != "" {
			if cfg.Credentials, err = os.ReadFile(credentialsFile); err != nil {
				return fmt.Errorf("--credentials-file: %w", err)
			}
			cfg.Credentials = bytes.TrimSuffix(cfg.Credentials, []byte("\n"))
		}
		running, err := backup.Start(cmd.Context(), cfg)
		if err == nil {
			return watchBackup(cmd.Context(), running, cmd.OutOrStdout(), every, asJSON)
		} else if errors.Is(err, context.Cause(cmd.Context())) {
			return nil
		}
		return err
	}
	return cmd
}

func watchBackup(ctx context.Context, running *backup.Backup, out io.Writer, every time.Duration, asJSON bool) error {
	var shown backup.Status
	for ticks := time.Tick(every); ; {
		select {
		case <-ctx.Done():
			return running.Close()
		case <-running.Done():
			return running.Close()
		case <-ticks:
		}
		status := running.Status()
		if status == shown {
			continue
		}
		// A backup goes on whether or not anyone reads its status.
		if shown = status; asJSON {
			_ = json.NewEncoder(out).Encode(status)
		} else {
			fmt.Fprintln(out, describeBackup(status))
		}
	}
}

func describeBackup(s backup.Status) string {
	line := fmt.Sprintf("%s %-14s position=%d", time.Now().Format(time.TimeOnly), s.State, max(s.Position, 0))
	if s.Source >= 0 {
		line += fmt.Sprintf(" lag=%s source=%d leader=%d term=%d", strings.ReplaceAll(console.Size(s.Lag), " ", ""), s.Source, s.Leader, s.Term)
	}
	if s.Snapshot >= 0 {
		line += fmt.Sprint(" snapshot=", s.Snapshot)
	}
	if s.ToFetch > 0 {
		line += fmt.Sprintf(" fetching=%d%% of %s", 100*s.Fetched/s.ToFetch, console.Size(s.ToFetch))
	}
	return fmt.Sprint(line, " errors=", s.Errors)
}
