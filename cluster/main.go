package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/skein/skein/cluster/offline"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/props"
)

// Main is the body of a command that runs one member until it is interrupted:
//
//	func main() { os.Exit(cluster.Main(cluster.Config{Service: new(myService)})) }
//
// The command takes --id, --members, --dir and others that --help lists, which override cfg, and Java's settings as
// -Dname=value, as properties files and as AERON_* variables. Its verb prove is [offline.Command].
// Main prints any error and returns the exit status.
func Main(cfg Config) int {
	name := filepath.Base(os.Args[0])
	return console.Main(name, func(ctx context.Context) error {
		if err := runCommand(ctx, name, os.Args[1:], cfg); !errors.Is(err, pflag.ErrHelp) {
			return err
		}
		return nil
	})
}

func runCommand(ctx context.Context, name string, args []string, cfg Config) error {
	if len(args) > 0 && args[0] == "prove" {
		return offline.Command(ctx, name+" prove", args[1:], os.Stdout, offline.Config{
			Dir: cfg.Dir, Service: cfg.Service, ServiceID: cfg.ServiceID, AppVersion: cfg.AppVersion, Skip: cfg.SkipPositions, Logger: cfg.Logger,
		})
	}
	cfg, err := parseCommand(name, args, cfg)
	if err != nil {
		return err
	}
	return console.Serve(ctx, Start, cfg)
}

// parseCommand lays a command line over cfg.
func parseCommand(name string, args []string, cfg Config) (Config, error) {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	given := props.AddMemberFlags(flags)
	flags.StringVar(&cfg.Dir, "dir", cfg.Dir, "directory for this member's data")
	flags.BoolVar(&cfg.ExternalDriver, "external-driver", cfg.ExternalDriver, "use the media driver that is running in aeron.dir")
	flags.BoolVar(&cfg.ExternalArchive, "external-archive", cfg.ExternalArchive, "use that driver and the archive on it")
	flags.BoolVar(&cfg.ExternalModule, "external-module", cfg.ExternalModule, "run only the service, beside the consensus module on that driver")
	flags.BoolVar(&cfg.ExternalServices, "external-services", cfg.ExternalServices, "run no service, and wait for those of other processes")
	flags.Usage = func() {
		fmt.Printf("Usage: %s --id N --members LIST --dir DIR [flags] [FILE.properties...]\n", name)
		fmt.Printf("       %s prove --dir DIR   (replay a stored log offline and compare snapshots)\n\n%s", name, flags.FlagUsages())
	}
	if err := flags.Parse(args); err != nil {
		return cfg, fmt.Errorf("%w (see %s --help)", err, name)
	}
	settings, err := given.Load(flags.Args()...)
	if err != nil {
		return cfg, err
	}
	properties := map[string]string{}
	maps.Copy(properties, cfg.Properties)
	maps.Copy(properties, settings.Values())
	// These flags have become settings, which a field would override.
	if flags.Changed("id") {
		cfg.ID = 0
	}
	if flags.Changed("members") {
		cfg.Members = ""
	}
	if flags.Changed("http") {
		cfg.HTTP = ""
	}
	cfg.Properties = properties
	return cfg, nil
}
