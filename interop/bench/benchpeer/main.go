// Command benchpeer holds the members and loads that `bench` measures beside bin/echo and `skein load`.
// Its first argument names one of them, and the rest are those of the program that it stands in for.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/interop/harness"
)

// arguments are what the harness gives a member or a load.
type arguments struct {
	id                    int
	members, dir, ingress string
	settings              *props.Set
	rest                  []string
}

var jobs = map[string]func(context.Context, *arguments) error{
	"garbage-member": nil,
	"raft-member":    runRaftMember,
	"raft-load":      overLink(dialRaft),
	"sessions-load":  overLink(openSessions),
	"bare-load":      overLink(openBare),
	"callers-load":   runCallers,
	"log":            printLog,
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "garbage-member" {
		os.Args = os.Args[1:]
		os.Exit(cluster.Main(cluster.Config{Service: new(garbageService)}))
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "benchpeer:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var args arguments
	pflag.IntVar(&args.id, "id", 0, "this member's id")
	pflag.StringVar(&args.members, "members", "", "the member list")
	pflag.StringVar(&args.dir, "dir", "", "the member's directory")
	pflag.StringVar(&args.ingress, "ingress", "", "the members' ingress endpoints")
	pflag.Bool("external-driver", false, "unused: each job has one way to get its driver")
	settings := props.AddFlags(pflag.CommandLine)
	pflag.Parse()
	job := jobs[pflag.Arg(0)]
	if job == nil {
		return fmt.Errorf("the first argument must be among %v", slices.Sorted(maps.Keys(jobs)))
	}
	args.rest = pflag.Args()[1:]
	if args.settings, err = settings.Load(); err != nil {
		return err
	}
	return job(context.Background(), &args)
}

func printJSON(value any) { _ = json.NewEncoder(os.Stdout).Encode(value) }

// overLink makes a load of a way to reach an echo. The end of the process closes the link.
func overLink(open func(context.Context, *arguments) (load.Link, error)) func(context.Context, *arguments) error {
	return func(ctx context.Context, args *arguments) error {
		phases, err := load.ParsePhases(args.rest...)
		if err != nil {
			return err
		}
		link, err := open(ctx, args)
		if err != nil {
			return err
		}
		ctx, giveUp := context.WithCancel(ctx)
		defer giveUp()
		_, err = load.Drive(ctx, link, phases, load.Observer{OnResult: func(result load.Result) {
			if printJSON(result); result.Err() != nil {
				giveUp()
			}
		}})
		return err
	}
}

// printLog waits until the log in --dir holds that many of a load's messages, and describes it.
func printLog(ctx context.Context, args *arguments) error {
	if len(args.rest) != 1 {
		return fmt.Errorf("log takes a count of messages, and got %v", args.rest)
	}
	acked, err := strconv.ParseInt(args.rest[0], 10, 64)
	if err != nil {
		return err
	}
	held, err := harness.AwaitLog(ctx, args.dir, acked)
	if err == nil {
		printJSON(held)
	}
	return err
}
