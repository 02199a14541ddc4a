package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/rig"
)

// Load is a running checking load: `skein load`, or its like on the stock Java client.
type Load struct {
	process *rig.Process
}

// StartLoad starts a load with phases written as SIZE:WINDOW:RATE:SECONDS.
func (c *Cluster) StartLoad(kind Kind, phases ...string) (*Load, error) {
	dir := filepath.Join(c.shm, fmt.Sprint("load-", len(c.children)))
	host := c.loadHost()
	properties := Merge(kind.Properties, Properties{"aeron.dir": dir, "peer.host": host.Address.String()})
	if kind.Driver != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if _, err := c.startDriver(ctx, "the load", host, kind, dir); err != nil {
			return nil, err
		}
	}
	command := slices.Concat(kind.command(properties, c.programs.Skein, "load", "--json"), []string{"--ingress", c.ingress}, phases)
	if kind.Java {
		command = slices.Concat(c.javaCommand(kind, properties, "cluster.EchoLoad"), []string{c.ingress}, phases)
	}
	process, err := c.start("load", host, exec.Command(command[0], command[1:]...))
	if err != nil {
		return nil, err
	}
	return &Load{process}, nil
}

// Leaders lists the leaders that the load has met so far.
func (l *Load) Leaders() []int {
	leaders, _ := l.parse()
	return leaders
}

// AwaitLeader returns the leader that the load meets after n changes.
func (l *Load) AwaitLeader(ctx context.Context, n int) (id int, err error) {
	err = l.process.Await(ctx, fmt.Sprintf("a leader after %d changes", n), func() bool {
		leaders := l.Leaders()
		if len(leaders) > n {
			id = leaders[n]
		}
		return len(leaders) > n
	})
	return id, err
}

// Interrupt ends the current phase early, and skips the rest.
func (l *Load) Interrupt() error { return l.process.Signal(os.Interrupt) }

// Results waits for the load to end, and fails unless it ran that many phases with every reply in order.
func (l *Load) Results(ctx context.Context, phases int) ([]load.Result, error) {
	if err := l.process.Wait(ctx); err != nil {
		return nil, fmt.Errorf("the load failed: %w", err)
	}
	_, results := l.parse()
	if len(results) != phases {
		return nil, fmt.Errorf("the load ran %d of %d phases", len(results), phases)
	}
	for _, result := range results {
		if err := result.Err(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (l *Load) parse() (leaders []int, results []load.Result) {
	for _, text := range l.process.Lines() {
		var line struct {
			Leader *int `json:"leader"`
			load.Result
		}
		switch err := json.Unmarshal([]byte(text), &line); {
		case err != nil: // a warning
		case line.Leader != nil:
			leaders = append(leaders, *line.Leader)
		default:
			results = append(results, line.Result)
		}
	}
	return leaders, results
}
