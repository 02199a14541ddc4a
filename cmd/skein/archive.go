package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/skein/skein/internal/archivetool"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/segment"
)

func archiveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "archive",
		Short: "Run an archive, or inspect and mend its directory",
		Long: `Run an archive, or inspect and mend a directory that Skein or Java wrote.

Verbs that change a directory ask first, and refuse while an archive runs in it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(archiveServeCommand(), archiveDumpCommand(), archiveVerifyCommand())
	for _, verb := range archiveVerbs {
		cmd.AddCommand(verb.command())
	}
	return cmd
}

// archiveVerb is a command whose arguments are a directory and perhaps a recording id.
type archiveVerb struct {
	name, short string
	// id is "", optionalID or requiredID.
	id      string
	changes bool
	run     func(cmd *cobra.Command, tool *archivetool.Tool, id int64) error
}

const (
	optionalID = " [RECORDING-ID]"
	requiredID = " RECORDING-ID"
)

var archiveVerbs = []archiveVerb{
	{
		name: "describe", id: optionalID, short: "List the valid recordings, or show one in full",
		run: func(_ *cobra.Command, t *archivetool.Tool, id int64) error { return t.Describe(id, false) },
	},
	{
		name: "describe-all", short: "List every recording, invalid and purged ones included",
		run: func(_ *cobra.Command, t *archivetool.Tool, id int64) error { return t.Describe(id, true) },
	},
	{
		name: "count-entries", short: "Count the valid recordings",
		run: func(_ *cobra.Command, t *archivetool.Tool, _ int64) error { return t.CountEntries() },
	},
	{
		name: "pid", short: "Print the process id of the archive that last ran",
		run: func(_ *cobra.Command, t *archivetool.Tool, _ int64) error { return t.PID() },
	},
	{
		name: "errors", short: "Print the errors of the archive and its media driver",
		run: func(_ *cobra.Command, t *archivetool.Tool, _ int64) error { return t.Errors() },
	},
	{
		name: "checksum", id: optionalID, changes: true, short: "Give every frame a checksum",
		run: func(cmd *cobra.Command, t *archivetool.Tool, id int64) error { return t.Checksum(cmd.Context(), id) },
	},
	{
		name: "compact", changes: true, short: "Drop invalid and purged recordings, and delete their files",
		run: func(_ *cobra.Command, t *archivetool.Tool, _ int64) error { return t.Compact() },
	},
	{
		name: "delete-orphaned-segments", id: optionalID, changes: true, short: "Delete segment files that lie outside their recording",
		run: func(_ *cobra.Command, t *archivetool.Tool, id int64) error { return t.DeleteOrphans(id) },
	},
	{
		name: "mark-invalid", id: requiredID, changes: true, short: "Hide a recording from clients",
		run: func(_ *cobra.Command, t *archivetool.Tool, id int64) error { return t.Mark(id, catalog.Invalid) },
	},
	{
		name: "mark-valid", id: requiredID, changes: true, short: "Bring back a hidden recording",
		run: func(_ *cobra.Command, t *archivetool.Tool, id int64) error { return t.Mark(id, catalog.Valid) },
	},
}

func archiveDumpCommand() *cobra.Command {
	var limit uint32
	cmd := archiveVerb{
		name: "dump", id: optionalID, short: "Print recorded frames",
		run: func(cmd *cobra.Command, t *archivetool.Tool, id int64) error {
			return t.Dump(cmd.Context(), id, int64(limit))
		},
	}.command()
	cmd.Flags().Uint32Var(&limit, "limit", 10, "frames to print of each recording, or 0 for all")
	return cmd
}

func archiveVerifyCommand() *cobra.Command {
	var repair, checksums bool
	cmd := archiveVerb{
		name: "verify", id: optionalID, changes: true, short: "Check every frame, and with --repair cut off damage",
		run: func(cmd *cobra.Command, t *archivetool.Tool, id int64) error {
			if repair {
				return t.Repair(cmd.Context(), id)
			}
			return t.Verify(cmd.Context(), id, checksums)
		},
	}.command()
	cmd.Flags().BoolVar(&repair, "repair", false, "end each damaged or unstopped recording at its last sound frame")
	cmd.Flags().BoolVar(&checksums, "checksum", false, "require a checksum on every frame, not only where Skein wrote one")
	// Together they would cut a recording that merely lacks checksums down to nothing.
	cmd.MarkFlagsMutuallyExclusive("repair", "checksum")
	return cmd
}

func (v archiveVerb) command() *cobra.Command {
	cmd := &cobra.Command{Use: v.name + " DIR" + v.id, Short: v.short}
	check := map[string]cobra.PositionalArgs{
		"": cobra.ExactArgs(1), optionalID: cobra.RangeArgs(1, 2), requiredID: cobra.ExactArgs(2),
	}[v.id]
	cmd.Args = withUsage(check)
	newConsole := consoleFlags(cmd, v.changes)
	algorithm := segment.CRC32C.String()
	if v.changes {
		cmd.Flags().StringVar(&algorithm, "algorithm", algorithm, "checksum for whatever is written: CRC-32C or CRC-32")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		tool := &archivetool.Tool{Console: newConsole(), Dir: args[0]}
		if tool.Algorithm, err = segment.ParseChecksum(algorithm); err != nil || tool.Algorithm == segment.NoChecksum {
			return fmt.Errorf("--algorithm=%q: must be CRC-32C or CRC-32", algorithm)
		}
		id := int64(archivetool.Every)
		if len(args) > 1 {
			if id, err = strconv.ParseInt(args[1], 10, 64); err != nil || id < 0 {
				return fmt.Errorf("recording id %q: must be a whole number from 0 up", args[1])
			}
		}
		return v.run(cmd, tool, id)
	}
	return cmd
}
