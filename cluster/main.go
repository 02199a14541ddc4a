package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/skein/skein/internal/props"
)

// Main is the body of a command that runs one member until it is interrupted:
//
//	func main() { os.Exit(cluster.Main(cluster.Config{Service: new(myService)})) }
//
// The command takes --id, --members, --dir and --external-driver, which override cfg, and Java's settings as
// -Dname=value, as properties files and as AERON_* variables. Main prints any error and returns the exit status.
func Main(cfg Config) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop, and a second ends the process.
	context.AfterFunc(ctx, stop)
	name := filepath.Base(os.Args[0])
	err := runCommand(ctx, name, os.Args[1:], cfg)
	if err == nil || errors.Is(err, pflag.ErrHelp) || ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	return 1
}

func runCommand(ctx context.Context, name string, args []string, cfg Config) error {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.IntVar(&cfg.ID, "id", cfg.ID, "this member's id in the list")
	flags.StringVar(&cfg.Members, "members", cfg.Members, `the whole cluster: "id,ingress,consensus,log,catchup,archive|..."`)
	flags.StringVar(&cfg.Dir, "dir", cfg.Dir, "directory for this member's data")
	flags.BoolVar(&cfg.ExternalDriver, "external-driver", cfg.ExternalDriver, "use the media driver that is running in aeron.dir")
	given := props.AddFlags(flags)
	flags.Usage = func() {
		fmt.Printf("Usage: %s --id N --members LIST --dir DIR [flags] [FILE.properties...]\n\n%s", name, flags.FlagUsages())
	}
	var defaults []string
	for _, key := range slices.Sorted(maps.Keys(cfg.Properties)) {
		defaults = append(defaults, "-D"+key+"="+cfg.Properties[key])
	}
	if err := flags.Parse(append(defaults, args...)); err != nil {
		return fmt.Errorf("%w (see %s --help)", err, name)
	}
	if flags.Changed("id") {
		// Member 0 is the zero value, and must still override a properties file.
		if err := flags.Parse(append([]string{fmt.Sprint("-Daeron.cluster.member.id=", cfg.ID)}, flags.Args()...)); err != nil {
			return err
		}
	}
	settings, err := given.Load(flags.Args()...)
	if err != nil {
		return err
	}
	m, err := start(ctx, cfg, settings)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-m.Done():
	}
	return m.Close()
}
