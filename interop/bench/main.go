// Command bench measures Skein and Java Aeron side by side. It runs in the top directory of the source.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	suites := []*cobra.Command{
		clusterCommand(),
		interfacesCommand(),
		scaleCommand(),
		archiveCommand(),
		backupCommand(),
	}
	root := &cobra.Command{
		Use:           "bench",
		Short:         "Measure Skein and Java Aeron side by side; without a suite's name, run them all",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, suite := range suites {
				if cmd.Context().Err() == nil {
					suite.SetContext(cmd.Context())
					err = errors.Join(err, suite.RunE(suite, nil))
				}
			}
			return err
		},
	}
	root.AddCommand(append(suites, reportCommand())...)
	return root
}
