package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/recorded"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Inspect, steer or mend a cluster member",
		Long: `Inspect, steer or mend a member, Skein's or Java's, on this host.

DIR is the member's directory or its cluster directory. Verbs that change files
refuse while a member runs there. Those that lose data or stop the cluster ask first.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddGroup(
		&cobra.Group{ID: readsFiles, Title: "Read a member's files:"},
		&cobra.Group{ID: needsRunning, Title: "Ask a running member:"},
		&cobra.Group{ID: changesFiles, Title: "Change a stopped member's files:"},
	)
	cmd.AddCommand(clusterLogCommand(), clusterValidateCommand())
	for _, verb := range clusterVerbs {
		cmd.AddCommand(verb.command())
	}
	return cmd
}

// The groups of verbs.
const (
	readsFiles   = "read"
	needsRunning = "running"
	changesFiles = "change"
)

// clusterVerb is a command whose arguments are a directory and perhaps one more.
type clusterVerb struct {
	name, optional, short, group string
	asks, readsArchive           bool
	run                          clusterRun
}

type clusterRun func(ctx context.Context, tool *clustertool.Tool, more []string) error

func plain(verb func(*clustertool.Tool) error) clusterRun {
	return func(_ context.Context, t *clustertool.Tool, _ []string) error { return verb(t) }
}

func waiting(verb func(*clustertool.Tool, context.Context) error) clusterRun {
	return func(ctx context.Context, t *clustertool.Tool, _ []string) error { return verb(t, ctx) }
}

func steering(action clustertool.Action) clusterRun {
	return func(ctx context.Context, t *clustertool.Tool, _ []string) error { return t.Steer(ctx, action) }
}

var clusterVerbs = []clusterVerb{
	{name: "describe", group: readsFiles, run: plain((*clustertool.Tool).Describe), short: "Show the mark files of the module and its services"},
	{name: "pid", group: readsFiles, run: plain((*clustertool.Tool).PID), short: "Print the process id of the module that last ran"},
	{name: "errors", group: readsFiles, run: plain((*clustertool.Tool).Errors), short: "Print the errors of the module, its services and its media driver"},
	{name: "recording-log", group: readsFiles, run: plain((*clustertool.Tool).RecordingLog), short: "List the terms and snapshots"},
	{
		name: "recovery-plan", optional: "SERVICE-COUNT", group: readsFiles, readsArchive: true, run: recoveryPlan,
		short: "Show what the next start would load and replay",
	},
	{
		name: "describe-latest-cm-snapshot", group: readsFiles, readsArchive: true, run: waiting((*clustertool.Tool).DescribeLatestModuleSnapshot),
		short: "Show the sessions, timers and pending messages of the latest snapshot",
	},

	{name: "list-members", group: needsRunning, run: waiting((*clustertool.Tool).ListMembers), short: "List the members, and say who leads"},
	{name: "is-leader", group: needsRunning, run: waiting((*clustertool.Tool).IsLeader), short: "Exit with status 0 only if the member leads"},
	{name: "transfer", optional: "MEMBER-ID", group: needsRunning, run: transfer, short: "Have the leader hand over to another member"},
	{name: "snapshot", group: needsRunning, run: steering(clustertool.TakeSnapshot), short: "Have every member take a snapshot"},
	{name: "suspend", group: needsRunning, asks: true, run: steering(clustertool.Suspend), short: "Stop appending to the log"},
	{name: "resume", group: needsRunning, run: steering(clustertool.Resume), short: "Carry on after suspend"},
	{name: "shutdown", group: needsRunning, asks: true, run: steering(clustertool.Shutdown), short: "Take a snapshot, and stop every member"},
	{name: "abort", group: needsRunning, asks: true, run: steering(clustertool.Abort), short: "Stop every member without a snapshot"},
	{name: "backup-query", optional: "DELAY", group: needsRunning, run: backupQuery, short: "Show or set when a backup next asks for snapshots"},

	{name: "sort-recording-log", group: changesFiles, run: plain((*clustertool.Tool).Sort), short: "Put the file's entries in logical order"},
	{
		name: "invalidate-latest-snapshot", group: changesFiles, asks: true, readsArchive: true, run: plain((*clustertool.Tool).InvalidateLatestSnapshot),
		short: "Make the member start from the snapshot before the latest",
	},
	{
		name: "seed-recording-log-from-snapshot", group: changesFiles, asks: true, run: plain((*clustertool.Tool).Seed),
		short: "Forget the log, and start a new one from the latest snapshot",
	},
}

func recoveryPlan(_ context.Context, t *clustertool.Tool, more []string) error {
	if len(more) == 0 {
		return t.RecoveryPlan(clustertool.StoredServiceCount)
	}
	count, err := strconv.ParseUint(more[0], 10, 7)
	if err != nil {
		return fmt.Errorf("service count %q: must be a whole number from 0 to 127", more[0])
	}
	return t.RecoveryPlan(int(count))
}

func transfer(ctx context.Context, t *clustertool.Tool, more []string) error {
	if len(more) == 0 {
		return t.Transfer(ctx, consensus.AnyMember)
	}
	id, err := strconv.ParseUint(more[0], 10, 31)
	if err != nil {
		return fmt.Errorf("%q: must be a member's id", more[0])
	}
	return t.Transfer(ctx, int32(id))
}

func backupQuery(ctx context.Context, t *clustertool.Tool, more []string) error {
	if len(more) == 0 {
		return t.BackupQuery(ctx, nil)
	}
	delay, err := time.ParseDuration(more[0])
	if err != nil || delay < 0 {
		return fmt.Errorf("delay %q: must be a time such as 0, 30s or 2h", more[0])
	}
	return t.BackupQuery(ctx, &delay)
}

func clusterLogCommand() *cobra.Command {
	var from, limit int64
	cmd := clusterVerb{
		name: "log", group: readsFiles, readsArchive: true, short: "Print the entries of the log",
		run: func(ctx context.Context, t *clustertool.Tool, _ []string) error {
			if limit < 0 {
				return fmt.Errorf("--limit=%d: must be 0 or more", limit)
			}
			return t.Log(ctx, from, limit)
		},
	}.command()
	cmd.Flags().Int64Var(&from, "from", 0, "begin with the entry that ends at or after this log `position`")
	cmd.Flags().Int64Var(&limit, "limit", 0, "print at most this many entries; 0 means all")
	return cmd
}

func clusterValidateCommand() *cobra.Command {
	var repair bool
	cmd := clusterVerb{
		name: "validate-recording-log", group: readsFiles, asks: true, readsArchive: true,
		short: "Check that the archive has what the recording log names",
		run:   plain(func(t *clustertool.Tool) error { return t.Validate(repair) }),
	}.command()
	cmd.Flags().BoolVar(&repair, "repair", false, "invalidate the snapshots that the archive lacks; the member must be stopped")
	return cmd
}

func (v clusterVerb) command() *cobra.Command {
	cmd := &cobra.Command{Use: v.name + " DIR", Short: v.short, GroupID: v.group, Args: withUsage(cobra.ExactArgs(1))}
	if v.optional != "" {
		cmd.Use, cmd.Args = cmd.Use+" ["+v.optional+"]", withUsage(cobra.RangeArgs(1, 2))
	}
	newConsole := consoleFlags(cmd, v.asks)
	archiveDir, timeout := "", time.Minute
	if v.readsArchive {
		cmd.Flags().StringVar(&archiveDir, "archive-dir", "", "the member's archive, unless that is archive beside the cluster directory")
	}
	if v.group == needsRunning {
		cmd.Flags().DurationVar(&timeout, "timeout", timeout, "how long to wait for the member")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkPositive("timeout", timeout); err != nil {
			return err
		}
		tool := &clustertool.Tool{Console: newConsole(), Timeout: timeout}
		tool.Dir, tool.ArchiveDir = recorded.MemberDirs(args[0], archiveDir)
		return v.run(cmd.Context(), tool, args[1:])
	}
	return cmd
}
