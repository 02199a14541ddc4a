package votefile

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/skein/skein/internal/disk"
)

// RecoveringName is a file that lies in the cluster directory while the member may have forgotten votes
// and acknowledgements. Java ignores it.
const RecoveringName = "skein-recovering.txt"

const recoveringText = "This member's directory is new, so it votes only on the word of all the others until it has caught up.\n" +
	"Deleting this file while the member is stopped lifts that, and can lose acknowledged messages.\n"

// Recovering reports whether dir is marked. A directory without a vote file is marked first, so it must precede Open.
func Recovering(fsys disk.FS, dir string) (bool, error) {
	names, err := fsys.List(dir)
	switch {
	case err != nil:
		return false, err
	case slices.Contains(names, RecoveringName):
		return true, nil
	case slices.Contains(names, Name):
		return false, nil
	}
	return true, MarkRecovering(fsys, dir)
}

// MarkRecovering durably marks dir.
func MarkRecovering(fsys disk.FS, dir string) error {
	return disk.WriteAtomic(fsys, filepath.Join(dir, RecoveringName), []byte(recoveringText))
}

// ClearRecovering durably removes the mark.
func ClearRecovering(fsys disk.FS, dir string) error {
	if err := fsys.Remove(filepath.Join(dir, RecoveringName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fsys.SyncDir(dir)
}
