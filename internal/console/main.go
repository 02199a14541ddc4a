package console

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
)

// Main runs the body of a program, prints its error and returns the exit status.
// The first SIGINT or SIGTERM ends the context, and a second ends the process.
func Main(name string, run func(context.Context) error) int {
	// A failover takes less than the second to which the standard logger rounds.
	if log.Flags() == log.LstdFlags {
		log.SetFlags(log.LstdFlags | log.Lmicroseconds)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if err := run(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, Paragraph(err.Error()))
		return 1
	}
	return 0
}

// Version is that of the program's module, which Go takes from its tag or commit.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Server is something that runs until it is closed, or stops by itself.
type Server interface {
	Done() <-chan struct{}
	Close() error
}

// Serve starts a server, and closes it when either it or ctx ends. A start that ctx cuts short is no failure.
func Serve[C any, S Server](ctx context.Context, start func(context.Context, C) (S, error), cfg C) error {
	slog.Info("starting", "version", Version(), "pid", os.Getpid())
	server, err := start(ctx, cfg)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return nil
		}
		return err
	}
	slog.Info("started")
	select {
	case <-ctx.Done():
		slog.Info("stopping", "cause", context.Cause(ctx))
	case <-server.Done():
	}
	defer slog.Info("stopped")
	return server.Close()
}

// Paragraph makes text of several lines safe to print, though peers chose some of it. It escapes what could
// steer a terminal, and indents each further line, so that none can pass for a message of its own.
func Paragraph(text string) string {
	var safe strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			safe.WriteString("\n  ")
		case r == '\t' || strconv.IsPrint(r):
			safe.WriteRune(r)
		default:
			safe.WriteString(escape(string(r)))
		}
	}
	return safe.String()
}
