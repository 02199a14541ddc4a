package recorded

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/routine"
)

// MemberDirs takes a cluster directory, or a member's directory that has one as its subdirectory cluster.
// Unless archiveDir is given, the archive is the cluster directory's neighbour of that name.
func MemberDirs(dir, archiveDir string) (cluster, archive string) {
	if info, err := os.Stat(filepath.Join(dir, "cluster")); err == nil && info.IsDir() {
		dir = filepath.Join(dir, "cluster")
	}
	return dir, cmp.Or(archiveDir, filepath.Join(dir, "..", "archive"))
}

// ReadSnapshot gives read the messages of a recording. Damage that read has met takes the place of its error.
func (r *Recording) ReadSnapshot(in *routine.Routine, read func(*clusterenv.SnapshotReader) error) error {
	image := r.Image(r.StartPosition)
	defer image.Close()
	return clusterenv.ReadSnapshotFrom(in, image, image.Err, read)
}

// Run polls a routine that waits for nothing but files, until it ends or ctx does.
func Run(ctx context.Context, body func(*routine.Routine) error) error {
	r := routine.Start(body)
	defer r.Stop()
	for ctx.Err() == nil {
		if _, done, err := r.Poll(time.Now()); done {
			return err
		}
	}
	return context.Cause(ctx)
}
