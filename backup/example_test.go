package backup_test

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/internal/examplecluster"
)

func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	running := examplecluster.Start() // any cluster, Skein's or Java's
	defer running.Close()
	running.Snapshot(ctx)
	dir, err := os.MkdirTemp("", "backup")
	examplecluster.Check(err)
	defer func() { examplecluster.Check(os.RemoveAll(dir)) }()

	b, err := backup.Start(ctx, backup.Config{Endpoints: running.Members, Dir: dir})
	examplecluster.Check(err)
	for s := b.Status(); ctx.Err() == nil && (s.State != backup.BackingUp || s.Snapshot < 0 || s.Position < s.Snapshot); s = b.Status() {
		time.Sleep(10 * time.Millisecond)
	}
	examplecluster.Check(b.Close())

	report, err := backup.Verify(ctx, backup.Files{Dir: dir})
	fmt.Println("snapshots:", len(report.Snapshots), err)
	// Output: snapshots: 1 <nil>
}
