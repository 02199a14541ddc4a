// Command skein runs and inspects the parts of a Skein cluster.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/skein/skein/internal/console"
)

func main() {
	os.Exit(console.Main("skein", rootCommand().ExecuteContext))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "skein",
		Short:         "Aeron Cluster for Go",
		Version:       console.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	root.AddCommand(
		archiveCommand(),
		backupCommand(),
		clusterCommand(),
		driverCommand(),
		loadCommand(),
		nodeCommand(),
		statCommand(),
		statusCommand(),
	)
	return root
}
