package offline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/skein/skein/internal/console"
)

// Command is [Prove] with a command line, which overrides cfg. It prints the report to out.
// Every program built on [github.com/skein/skein/cluster.Main] has it as the verb prove.
func Command(ctx context.Context, name string, args []string, out io.Writer, cfg Config) error {
	user := console.Console{Out: out}
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&cfg.Dir, "dir", cfg.Dir, "a member's directory, or its cluster directory")
	flags.StringVar(&cfg.ArchiveDir, "archive-dir", cfg.ArchiveDir, "the member's archive, unless that is archive beside the cluster directory")
	flags.IntVar(&cfg.ServiceID, "service-id", cfg.ServiceID, "whose snapshots to compare with")
	flags.Int64Var(&cfg.From, "from", cfg.From, "log position of a snapshot to restore and start from")
	flags.BoolVar(&cfg.AnyOrder, "any-order", cfg.AnyOrder, "accept a snapshot's messages in any order")
	flags.Int64SliceVar(&cfg.Skip, "skip", cfg.Skip, "ends of the log entries that the members skipped")
	flags.BoolVar(&user.JSON, "json", false, "print JSON")
	flags.Usage = func() {
		fmt.Fprintf(out, "Usage: %s --dir DIR [flags]\n\nReplays a stored log through this service, and compares its snapshots with the stored ones.\n\n%s",
			name, flags.FlagUsages())
	}
	err := flags.Parse(args)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		return fmt.Errorf("%w (see %s --help)", err, name)
	}
	if cfg.Progress == nil {
		cfg.Progress = console.Bar(os.Stderr)
	}
	report, err := Prove(ctx, cfg)
	if ctx.Err() != nil {
		// Main takes the context's own error for a clean stop, which here would pass for a proof.
		return fmt.Errorf("interrupted at log position %d", report.To)
	}
	difference, differs := errors.AsType[*DifferenceError](err)
	if err != nil && !differs {
		return err
	}
	result := struct {
		Report
		Difference *DifferenceError `json:"difference"`
	}{report, difference}
	return errors.Join(err, user.Print(result, func(w io.Writer) {
		console.Row(w, "SNAPSHOT AT", "RESULT")
		for _, position := range report.Matched {
			console.Row(w, position, "equal")
		}
		if differs {
			console.Row(w, difference.LogPosition, "differs")
		}
		console.Row(w, fmt.Sprintf("Replayed %s from log position %d to %d, with %s.",
			console.Size(report.To-report.From), report.From, report.To, console.Count(int(report.Errors), "service error")))
	}))
}
