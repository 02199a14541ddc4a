package main

import (
	"github.com/spf13/cobra"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/props"
)

func nodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "node [PROPERTIES-FILE...]",
		Short: "Run a member for services in other processes",
		Long: `Run a media driver, an archive and a consensus module until SIGINT or SIGTERM, as Java's
ClusteredMediaDriver does. Services, in any language, join through aeron.dir.

It takes Java's property names as -Dname=value, from properties files and as
AERON_* variables, in that order of precedence.`,
		Example: "  skein node cluster.properties --id 1 --http localhost:9400",
	}
	cfg := cluster.Config{ExternalServices: true}
	flags := cmd.Flags()
	flags.SortFlags = false
	settings := props.AddMemberFlags(flags)
	flags.StringVar(&cfg.Dir, "dir", "", "directory for this member's data, in place of aeron.cluster.dir and aeron.archive.dir")
	flags.BoolVar(&cfg.ExternalDriver, "external-driver", false, "use the media driver that is running in aeron.dir")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		set, err := settings.Load(files...)
		if err != nil {
			return err
		}
		cfg.Properties = set.Values()
		return console.Serve(cmd.Context(), cluster.Start, cfg)
	}
	return cmd
}
