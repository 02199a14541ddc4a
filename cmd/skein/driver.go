package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/props"
)

func driverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "driver [PROPERTIES-FILE...]",
		Short: "Run the media driver alone",
		Long: `Run Aeron's C media driver until SIGINT or SIGTERM.

It takes Java's property names as -Dname=value, from properties files and as
AERON_* variables, in that order of precedence.`,
		Example: "  skein driver -Daeron.dir=/dev/shm/orders -Daeron.mtu.length=8k",
	}
	stock := cmd.Flags().Bool("stock", false, "run as aeronmd does, without Skein's transport and defaults")
	settings := props.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		set, err := settings.Load(files...)
		if err != nil {
			return err
		}
		properties := set.Select(driver.PropertyNames()...)
		// One file, or one environment, often serves the driver and all of its clients.
		set.DeclareUnder("aeron.archive.", "aeron.cluster.", "aeron.pre.touch.")
		set.WarnUnknown(slog.Default())
		d, err := driver.Start(driver.Config{Stock: *stock, Properties: properties})
		if err != nil {
			return err
		}
		slog.Info("media driver is running", "dir", d.Dir(), "stock", *stock, "term-length", props.FormatSize(int64(d.TermLength())))
		select {
		case <-cmd.Context().Done():
		case <-d.Terminated():
		}
		return d.Close()
	}
	return cmd
}
