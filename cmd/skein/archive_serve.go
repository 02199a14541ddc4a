package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/archiverun"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

func archiveServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [PROPERTIES-FILE...]",
		Short: "Run an archive and its media driver",
		Long: `Run an archive and its media driver until SIGINT or SIGTERM, as Java's ArchivingMediaDriver does.

It takes Java's property names as -Dname=value, from properties files and as
AERON_* variables, in that order of precedence. Without aeron.archive.control.channel,
only clients of the same driver can reach it.`,
		Example: "  skein archive serve --dir /var/lib/orders '-Daeron.archive.control.channel=aeron:udp?endpoint=localhost:8010'",
	}
	dir := cmd.Flags().String("dir", "", "the directory of the recordings, in place of aeron.archive.dir")
	external := cmd.Flags().Bool("external-driver", false, "use the media driver that is running in aeron.dir")
	settings := props.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		set, err := settings.Load(files...)
		if err != nil {
			return err
		}
		server := archiveserver.ConfigFrom(set)
		host := loop.Config{
			Driver:   driver.Config{Dir: set.String("aeron.dir", ""), Properties: set.Select(driver.PropertyNames()...)},
			External: *external, Name: "archive", Idle: loop.ReadIdle(set), Logger: slog.Default(),
		}
		if err := set.Err(); err != nil {
			return err
		}
		set.WarnUnknown(slog.Default())
		if server.Dir = cmp.Or(*dir, server.Dir); server.Dir == "" {
			return errors.New("say where to keep the recordings, with --dir or -Daeron.archive.dir")
		}
		running, err := archiverun.Start(cmd.Context(), server, host)
		if err != nil {
			return err
		}
		slog.Info("archive is running", "dir", server.Dir, "id", running.ArchiveID(), "driver", running.AeronDir(),
			"control", cmp.Or(server.ControlChannel, "IPC only"))
		select {
		case <-cmd.Context().Done():
		case <-running.Done():
		}
		return running.Close()
	}
	return cmd
}
