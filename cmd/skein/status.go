package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/monitor"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status TARGET...",
		Short: "Show each member's role, term, lag and errors",
		Long: `Show each member's role, term, lag and errors.

A target is the address that a member was given with --http, or the directory of
a member on this host, Skein's or Java's. The exit status is 0 only if every
member answers, has finished its election and is not recovering.`,
		Example: "  skein status node0:9400 node1:9400 node2:9400 --watch\n  skein status /var/lib/orders --json",
		Args:    withUsage(cobra.MinimumNArgs(1)),
	}
	timeout := cmd.Flags().Duration("timeout", 3*time.Second, "how long to wait for a member")
	show := watchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, targets []string) error {
		if err := checkPositive("timeout", *timeout); err != nil {
			return err
		}
		return show(func(c *console.Console, watching bool) error {
			err := clustertool.Status(cmd.Context(), c, targets, *timeout)
			if watching && errors.Is(err, clustertool.ErrNotReady) {
				return nil
			}
			return err
		})
	}
	return cmd
}

func statCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stat [DIR]",
		Short: "Show a media driver's counters",
		Long: `Show the counters of a running media driver and all its clients, as Java's AeronStat does.

DIR is a member's directory, or a driver's. The default is AERON_DIR, or else Aeron's usual one.`,
		Example: "  skein stat /var/lib/orders --label 'NAK|Errors' --watch",
		Args:    withUsage(cobra.MaximumNArgs(1)),
	}
	types := cmd.Flags().Int32Slice("type", nil, "show only counters of these type ids")
	label := cmd.Flags().String("label", "", "show only counters whose label matches this regular expression")
	timeout := cmd.Flags().Duration("timeout", 3*time.Second, "how long to wait for the driver")
	show := watchFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pattern, err := regexp.Compile(*label)
		if err != nil {
			return fmt.Errorf("--label: %w", err)
		}
		if err := checkPositive("timeout", *timeout); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		client, err := clustertool.ConnectDriver(ctx, append(args, "")[0])
		if err != nil {
			return err
		}
		defer client.Close()
		return show(func(c *console.Console, _ bool) error {
			return clustertool.Stat(c, client, func(counter monitor.Counter) bool {
				return pattern.MatchString(counter.Label) && (len(*types) == 0 || slices.Contains(*types, counter.TypeID))
			})
		})
	}
	return cmd
}

// watchFlags adds --json, --watch and --interval. The result prints once, or until a signal.
func watchFlags(cmd *cobra.Command) func(show func(c *console.Console, watching bool) error) error {
	newConsole := consoleFlags(cmd, false)
	watch := cmd.Flags().BoolP("watch", "w", false, "print again and again until interrupted")
	interval := cmd.Flags().Duration("interval", time.Second, "how often --watch prints")
	return func(show func(*console.Console, bool) error) error {
		if err := checkPositive("interval", *interval); err != nil {
			return err
		}
		c := newConsole()
		if !*watch {
			return show(&c, false)
		}
		return c.Watch(cmd.Context(), *interval, func(c *console.Console) error { return show(c, true) })
	}
}
