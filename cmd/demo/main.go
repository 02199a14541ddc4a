// Command demo runs three members under load, kills the leader, brings it back, and checks that nothing
// acknowledged was lost. It needs the echo program in its own directory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	act := flag.Duration("act", 4*time.Second, "how long each of the four acts lasts")
	flag.Parse()
	if flag.NArg() > 0 || *act < 100*time.Millisecond {
		fmt.Fprintln(os.Stderr, "demo: it takes no arguments, and -act must be at least 100ms")
		os.Exit(2)
	}
	if err := run(*act); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(act time.Duration) error {
	// With SIGPIPE caught, a closed output also ends the demo through its clean-up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	echo := filepath.Join(filepath.Dir(self), "echo")
	if _, err := os.Stat(echo); err != nil {
		return fmt.Errorf("the member program is missing, and ./build.sh makes it: %w", err)
	}
	if err = play(ctx, echo, act); ctx.Err() != nil {
		return errors.New("interrupted; the members are stopped and their files removed")
	}
	return err
}
