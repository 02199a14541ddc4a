package driver

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var (
	// ErrDirInUse means that a live driver, Skein's or another, runs in the directory.
	ErrDirInUse = errors.New("another media driver is running there: stop it, or set aeron.dir to another directory")
	// ErrNotAeronDir means that the directory holds something that no media driver makes.
	ErrNotAeronDir = errors.New("not a media driver's directory: set aeron.dir to a new or empty one")
)

const (
	cncFile = "cnc.dat"
	// markerFile says that a driver that locks its directory made the files. Other drivers wipe it when they start.
	markerFile    = "skein.driver"
	stagingFolder = "skein.starting"

	// A killed process frees its memory before its locks, which takes a moment.
	lockPatience = time.Second
	retryPause   = 10 * time.Millisecond
)

// driverFiles is what a driver makes, in the order of publication: clients look for the last.
var driverFiles = []string{"publications", "images", "loss-report.dat", cncFile}

// DefaultDir returns the directory that Aeron's clients and drivers use unless told otherwise.
func DefaultDir() string {
	name := os.Getenv("USER")
	if name == "" {
		if current, err := user.Current(); err == nil {
			name = current.Username
		}
	}
	return "/dev/shm/aeron-" + cmp.Or(name, "default")
}

// directory is a driver's directory, held by a lock that ends with the process.
type directory struct {
	path string
	lock *os.File
}

// claimDirectory locks a directory, making it if need be, and empties it of a dead driver's files.
func claimDirectory(path string, driverTimeout time.Duration) (*directory, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: absolute}
	if err = d.acquire(); err == nil {
		if err = d.takeOver(driverTimeout); err == nil {
			return d, nil
		}
		_ = d.lock.Close()
	}
	return nil, fmt.Errorf("aeron.dir %q: %w", absolute, err)
}

func (d *directory) acquire() error {
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); time.Sleep(retryPause) {
		// As with Aeron's own drivers, the umask decides who else may connect.
		if err := os.MkdirAll(d.path, 0o777); err != nil {
			return err
		}
		var err error
		if d.lock, err = os.Open(d.path); errors.Is(err, fs.ErrNotExist) {
			continue // its last owner has just removed it
		} else if err != nil {
			return err
		}
		err = unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil && d.isInPlace() {
			return nil
		}
		_ = d.lock.Close()
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("lock: %w", err)
		}
	}
	return ErrDirInUse
}

// isInPlace reports whether the path still leads to the directory that is locked.
func (d *directory) isInPlace() bool {
	locked, lockedErr := d.lock.Stat()
	current, currentErr := os.Stat(d.path)
	return lockedErr == nil && currentErr == nil && os.SameFile(locked, current)
}

func (d *directory) takeOver(driverTimeout time.Duration) error {
	if err := d.checkContents(); err != nil {
		return err
	}
	if _, err := os.Stat(d.join(markerFile)); err != nil {
		if err := awaitDeath(d.join(cncFile), driverTimeout); err != nil {
			return err
		}
	}
	if !d.isInPlace() {
		return ErrDirInUse // another kind of driver started meanwhile
	}
	if err := d.empty(); err != nil {
		return err
	}
	return os.WriteFile(d.join(markerFile), nil, 0o666)
}

func (d *directory) checkContents() error {
	return fs.WalkDir(os.DirFS(d.path), ".", func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // a live driver is at work, which the next check finds
		} else if err != nil {
			return err
		}
		if isDriverFile(strings.TrimPrefix(path, stagingFolder+"/"), entry.IsDir()) {
			return nil
		}
		return fmt.Errorf("holds %q: %w", path, ErrNotAeronDir)
	})
}

func isDriverFile(path string, isDir bool) bool {
	switch path {
	case ".", stagingFolder, "publications", "images":
		return isDir
	case cncFile, "loss-report.dat", markerFile:
		return !isDir
	}
	folder, name := filepath.Split(path)
	return !isDir && (folder == "publications/" || folder == "images/") && filepath.Ext(name) == ".logbuffer"
}

// empty removes only what a driver makes. The marker goes last, so that a crash half way leaves the rest marked.
func (d *directory) empty() error {
	for _, name := range slices.Concat([]string{cncFile, stagingFolder}, driverFiles, []string{markerFile}) {
		if err := os.RemoveAll(d.join(name)); err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func (d *directory) staging() string { return d.join(stagingFolder) }

// publish moves a new driver's files to where clients find them.
func (d *directory) publish() error {
	for _, name := range driverFiles {
		if err := os.Rename(filepath.Join(d.staging(), name), d.join(name)); err != nil {
			return err
		}
	}
	return os.Remove(d.staging())
}

// release gives up the directory. If another driver has since replaced it, that one's files stay.
func (d *directory) release(keepFiles bool) error {
	var err error
	if !keepFiles && d.isInPlace() {
		err = d.empty()
		_ = unix.Rmdir(d.path) // a mount point or link stays, as does a directory that others have put files in
	}
	return errors.Join(err, d.lock.Close())
}
