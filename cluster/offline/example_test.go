package offline_test

import (
	"context"
	"fmt"

	"github.com/skein/skein/cluster/offline"
	"github.com/skein/skein/internal/examplecluster"
)

func ExampleProve() {
	ctx := context.Background()
	running := examplecluster.Start() // any member, Skein's or Java's, that has taken a snapshot
	defer running.Close()
	running.Snapshot(ctx)

	report, err := offline.Prove(ctx, offline.Config{Dir: running.Dir, Service: new(examplecluster.Counter)})
	fmt.Println("equal snapshots:", len(report.Matched), err)
	// Output: equal snapshots: 1 <nil>
}
