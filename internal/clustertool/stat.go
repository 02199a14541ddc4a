package clustertool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/monitor"
	"github.com/skein/skein/internal/recorded"
)

// ConnectDriver connects to the media driver in dir, or to that of the member or backup that has its data there.
// An empty dir means Aeron's usual one.
func ConnectDriver(ctx context.Context, dir string) (*aeron.Client, error) {
	if dir != "" {
		if _, err := os.Stat(dir); err != nil {
			return nil, err
		}
		var t Tool
		t.Dir, _ = recorded.MemberDirs(dir, "")
		if owner, err := t.owner(); err == nil {
			if err := t.checkRunning(owner); err != nil {
				return nil, err
			}
			dir = owner.AeronDir
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return aeron.Connect(ctx, aeron.Config{Dir: dir, Name: "skein-stat", OnError: func(error) {}})
}

// Stat prints those of a driver's counters that pass the test.
func Stat(c *console.Console, client *aeron.Client, wanted func(monitor.Counter) bool) error {
	counters := monitor.Read(client.Counters()).Where(wanted)
	if err := client.Err(); err != nil {
		return err
	}
	return c.Print(counters, func(w io.Writer) {
		console.Row(w, "ID", "TYPE", "VALUE", "LABEL")
		for _, counter := range counters {
			console.Row(w, counter.ID, counter.TypeID, counter.Value, counter.Label)
		}
	})
}
