package markfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// maxSavedLogs keeps a member that fails at every start from filling its directory.
const maxSavedLogs = 20

func lockDirs(fsys disk.FS, cfg Config) (io.Closer, error) {
	for _, dir := range []string{cfg.Dir, cfg.MarkDir} {
		if err := disk.MakeDir(fsys, dir); err != nil {
			return nil, err
		}
	}
	return cfg.lock(fsys)
}

func (p Place) lock(fsys disk.FS) (io.Closer, error) {
	lock, err := fsys.Lock(p.path(p.Dir, ".lock"))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%w: stop the process that uses %s, or choose another directory: %w", ErrActive, p.Dir, err)
	}
	return lock, err
}

// Hold claims a directory by the rules of Open but leaves its mark alone, for tools that change a stopped
// component's files. It keeps Skein from starting there meanwhile, but cannot keep Java out.
func Hold(fsys disk.FS, place Place, now time.Time) (io.Closer, error) {
	lock, err := place.lock(fsys)
	if err != nil {
		return nil, err
	}
	mark, err := Read(fsys, place)
	if err == nil {
		err = mark.checkAbandoned(now)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// checkAbandoned is for the holder of the lock, which has ruled out a Skein owner.
func (m *Mark) checkAbandoned(now time.Time) error {
	if m.Foreign && m.Running(now) {
		return fmt.Errorf("%w: process %d stamped %s at %s; stop it, or wait %v if it was killed",
			ErrActive, m.PID, m.Path, m.Activity.Format(time.RFC3339), LivenessTimeout)
	}
	return nil
}

// takeOver checks the last run's mark and saves its errors. The caller holds the lock.
func takeOver(env host.Env, cfg Config) (*Mark, error) {
	mark, err := Read(env.Disk, cfg.Place)
	if errors.Is(err, fs.ErrNotExist) {
		mark, err = readAt(env.Disk, cfg.path(cfg.MarkDir, ".dat"), cfg.Kind)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // A new directory has no mark.
	} else if err != nil {
		return nil, err
	}
	now := env.Now()
	if err := mark.checkAbandoned(now); err != nil {
		return nil, err
	}
	if mark.Kind != cfg.Kind && mark.Kind != unknown && (mark.Kind != Backup || cfg.Kind != ConsensusModule) {
		return nil, fmt.Errorf("%s belongs to a %v, and cannot be taken over by a %v", mark.Path, mark.Kind, cfg.Kind)
	}
	if len(mark.Errors) > 0 {
		// A full disk must not keep the component from starting and making room.
		if path, err := saveErrors(env.Disk, cfg, mark.Errors, now); err != nil {
			env.Log.Warn("could not save the last run's errors", "error", err)
		} else {
			env.Log.Warn("saved the last run's errors", "file", path)
		}
	}
	return mark, nil
}

// isGone needs two proofs. The process id is not enough, as the owner may live in another container.
// The kernel grants a write lease only on a file that no one has open or mapped, in any container.
func isGone(mark *Mark) bool {
	if mark.PID <= 0 || mark.PID > math.MaxInt32 || !errors.Is(unix.Kill(int(mark.PID), 0), unix.ESRCH) {
		return false
	}
	file, err := os.Open(mark.Path)
	if err != nil {
		return false
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	return errors.Join(err, file.Close()) == nil
}

func saveErrors(fsys disk.FS, cfg Config, observations []Observation, now time.Time) (string, error) {
	const suffix = "-error.log"
	prefix := cfg.Kind.String() + "-"
	date := strings.Replace(now.UTC().Format("2006-01-02-15-04-05.000-0700"), ".", "-", 1)
	path := filepath.Join(cfg.MarkDir, prefix+date+suffix)
	if err := disk.WriteAtomic(fsys, path, []byte(Report(observations))); err != nil {
		return "", err
	}
	names, err := fsys.List(cfg.MarkDir)
	for i, kept := len(names)-1, 0; i >= 0; i-- {
		if strings.HasPrefix(names[i], prefix) && strings.HasSuffix(names[i], suffix) {
			if kept++; kept > maxSavedLogs {
				err = errors.Join(err, fsys.Remove(filepath.Join(cfg.MarkDir, names[i])))
			}
		}
	}
	return path, err
}
