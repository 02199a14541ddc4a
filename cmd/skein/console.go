package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/internal/console"
)

// consoleFlags adds --json, and --yes to a verb that asks. The result is for use once the flags are parsed.
func consoleFlags(cmd *cobra.Command, asks bool) func() console.Console {
	asJSON, yes := cmd.Flags().Bool("json", false, "print JSON"), false
	if asks {
		cmd.Flags().BoolVarP(&yes, "yes", "y", false, "go ahead without asking")
	}
	return func() console.Console {
		c := console.Console{
			Out: cmd.OutOrStdout(), JSON: *asJSON, Progress: console.Bar(cmd.ErrOrStderr()),
			Confirm: console.Ask(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr()),
		}
		if yes {
			c.Confirm = func(string) error { return nil }
		}
		return c
	}
}

// withUsage answers the wrong number of arguments with the verb's form.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func checkPositive(flag string, value time.Duration) error {
	if value <= 0 {
		return fmt.Errorf("--%s=%v: must be more than 0", flag, value)
	}
	return nil
}
