package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/props"
)

func loadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load --ingress 0=HOST:PORT,... PHASE...",
		Short: "Put checked load on an echo cluster, and measure it",
		Long: `Send numbered messages to a cluster whose service echoes them, check every
reply, and measure throughput and round trips.

A phase is SIZE:WINDOW:RATE:SECONDS. SIZE is in bytes, from 24 up, or a range
such as 32-512. WINDOW is the most messages that may be unanswered. RATE is in
messages a second, and round trips count from when each was due; 0 sends as fast
as the window allows. After a leader fails, unanswered messages are sent again.

The exit status is 1 if a reply was wrong or missing. An interrupt ends the
current phase early, with its figures.`,
		Example: "  skein load --ingress 0=localhost:20000,1=localhost:20100,2=localhost:20200 32:65536:0:5 32:1:0:2",
	}
	ingress := cmd.Flags().String("ingress", "", "the members' ingress endpoints (aeron.cluster.ingress.endpoints)")
	asJSON := cmd.Flags().Bool("json", false, "print a JSON line for each leader and each phase")
	external := cmd.Flags().Bool("external-driver", false, "use the driver running in aeron.dir, in place of a private one")
	settings := props.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("no phase is given, such as 32:1000:0:5 (see skein load --help)")
		}
		phases, err := load.ParsePhases(args...)
		if err != nil {
			return err
		}
		set, err := settings.Load()
		if err != nil {
			return err
		}
		cfg, err := loadConfig(set, *ingress, *external)
		if err != nil {
			return err
		}
		observer := readableObserver(cmd.OutOrStdout())
		if *asJSON {
			observer = jsonObserver(cmd.OutOrStdout())
		}
		_, err = load.Run(cmd.Context(), cfg, phases, observer)
		return err
	}
	return cmd
}

func loadConfig(set *props.Set, ingress string, externalDriver bool) (client.Config, error) {
	const day = 24 * time.Hour
	cfg := client.Config{
		Name:             "skein load",
		Endpoints:        cmp.Or(ingress, set.String("aeron.cluster.ingress.endpoints", "")),
		IngressChannel:   set.String("aeron.cluster.ingress.channel", ""),
		EgressChannel:    set.String("aeron.cluster.egress.channel", ""),
		IngressStreamID:  int32(set.Int("aeron.cluster.ingress.stream.id", 0, math.MinInt32, math.MaxInt32)),
		EgressStreamID:   int32(set.Int("aeron.cluster.egress.stream.id", 0, math.MinInt32, math.MaxInt32)),
		AttemptTimeout:   set.Duration("aeron.cluster.message.timeout", 0, time.Millisecond, day),
		ConnectTimeout:   set.Duration("skein.client.connect.timeout", 0, time.Millisecond, day),
		NewLeaderTimeout: set.Duration("skein.client.new.leader.timeout", 40*time.Second, time.Millisecond, day),
		Credentials:      []byte(set.String("skein.client.credentials", "")),
		Driver:           driver.Config{Properties: set.Select(driver.PropertyNames()...)},
	}
	if externalDriver {
		cfg.AeronDir = set.String("aeron.dir", driver.DefaultDir())
	}
	// Scripts give members and load the same settings.
	set.Declare("aeron.archive.file.sync.level", "aeron.archive.catalog.file.sync.level", "aeron.cluster.file.sync.level")
	set.WarnUnknown(slog.Default())
	if cfg.Endpoints == "" && cfg.IngressChannel == "" {
		return cfg, errors.New("--ingress is missing: give the members' endpoints, as in 0=host:20000,1=host:20100")
	}
	return cfg, set.Err()
}

func jsonObserver(out io.Writer) load.Observer {
	return load.Observer{
		OnLeader: func(id int) { fmt.Fprintf(out, "{\"leader\":%d}\n", id) },
		OnResult: func(result load.Result) { _ = json.NewEncoder(out).Encode(result) },
	}
}

func readableObserver(out io.Writer) load.Observer {
	return load.Observer{
		OnLeader:   func(id int) { fmt.Fprintf(out, "member %d leads\n", id) },
		OnPhase:    func(phase load.Phase) { fmt.Fprintf(out, "\n%s\n", &phase) },
		Interval:   time.Second,
		OnProgress: func(recent load.Figures, _ int64) { fmt.Fprintf(out, "       %s\n", recent) },
		OnResult: func(r load.Result) {
			fmt.Fprintf(out, "  all  %s   p99.9 %.1f µs\n", r.Figures, r.P999Micros)
			fmt.Fprintf(out, "       longest gap %.0f ms, %d leader changes, %d unanswered, %d wrong\n", r.GapMillis, r.LeaderChanges, r.Unanswered, r.Wrong)
		},
	}
}
