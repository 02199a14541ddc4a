package main

import (
	"github.com/spf13/cobra"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "report FILE...",
		Short:   "Print the tables of saved results, and draw them; runs in several files are pooled",
		Example: "  bench report --plots docs build/bench/cluster-*.json",
		Args:    cobra.MinimumNArgs(1),
	}
	dir := cmd.Flags().String("plots", "", "a directory for the plots latency-percentiles and latency-load")
	format := cmd.Flags().String("format", "svg", "of the plots: svg or png")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if err := checkAmong("--format", []string{*format}, []string{"svg", "png"}); err != nil {
			return err
		}
		var r results
		for _, path := range paths {
			if err := r.include(path); err != nil {
				return err
			}
		}
		r.printTables(cmd.OutOrStdout())
		if *dir == "" {
			return nil
		}
		return r.draw(*dir, *format)
	}
	return cmd
}
