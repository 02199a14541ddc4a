package markfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// ErrActive says that another live process uses the directory.
var ErrActive = errors.New("active mark file detected")

// The bounds of Config.ErrorBufferLength. Java refuses less than the minimum.
const (
	MinErrorBufferLength = 1 << 20
	MaxErrorBufferLength = 1 << 30
)

const stampInterval = time.Second

// Config describes the mark file of a component that is starting.
type Config struct {
	Place
	// MarkDir keeps the file somewhere other than Dir, which then holds a link to it.
	MarkDir string
	// Header is a MarkFileHeader from the schema's codec, with its SBE header. Open fills in the version,
	// component type, timestamps, process id, candidate term id and both lengths.
	Header []byte
	// ErrorBufferLength defaults to MinErrorBufferLength.
	ErrorBufferLength int
}

// File is a running component's claim on its directory. It belongs to one goroutine.
type File struct {
	lock     io.Closer
	file     disk.File
	worker   host.Worker
	previous *Mark
	errors   *Errors

	task      host.Task
	stamp     [8]byte
	changes   []change
	lastStamp time.Time
	started   bool
}

// Open claims the directory, creating it if need be, and must come before any other use of it.
// It fails with ErrActive while another process has the claim. Between Skein processes a lock decides,
// so a killed one can be replaced at once. Java takes no lock: its mark counts while its stamp is fresh,
// unless its process is provably gone. The last run's errors are saved to a dated file.
func Open(env host.Env, cfg Config) (_ *File, err error) {
	cfg.MarkDir = cmp.Or(cfg.MarkDir, cfg.Dir)
	cfg.ErrorBufferLength = cmp.Or(cfg.ErrorBufferLength, MinErrorBufferLength)
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	f := &File{lastStamp: env.Now()}
	if f.lock, err = lockDirs(env.Disk, cfg); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.lock.Close())
		}
	}()
	if f.previous, err = takeOver(env, cfg); err != nil {
		return nil, err
	}
	if err := writeLink(env.Disk, cfg); err != nil {
		return nil, err
	}
	header := cfg.fill(env.PID, f.lastStamp, f.CandidateTermID())
	size := int64(headerLength + cfg.ErrorBufferLength)
	path := cfg.path(cfg.MarkDir, ".dat")
	f.file, err = disk.CreateAtomic(env.Disk, path, header, size)
	if errors.Is(err, syscall.ENOSPC) && f.previous != nil && f.previous.Path == path {
		f.file, err = overwrite(env.Disk, path, header, size)
	}
	if err != nil {
		return nil, err
	}
	f.worker, f.task.Run = env.NewWorker(), f.flush
	f.errors = NewErrors(env.Log, cfg.ErrorBufferLength)
	return f, nil
}

// overwrite reuses the old file's blocks, so that a component can start on a full disk and make room.
func overwrite(fsys disk.FS, path string, header []byte, size int64) (disk.File, error) {
	file, err := fsys.OpenFile(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt(header, 0)
	if err = errors.Join(err, file.Truncate(headerLength), file.Truncate(size), file.Sync()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Previous is the last run's mark, or nil in a new directory.
func (f *File) Previous() *Mark { return f.previous }

// CandidateTermID is where older releases kept a member's vote, or -1.
func (f *File) CandidateTermID() int64 {
	if f.previous == nil {
		return none
	}
	return f.previous.CandidateTermID
}

// Errors is the sink whose errors this file stores.
func (f *File) Errors() *Errors { return f.errors }

// Poll stamps the file each second and stores errors, in the background. A failed write is recorded
// as an error and tried again with the next stamp.
func (f *File) Poll(now time.Time) (work int) {
	elapsed := now.Sub(f.lastStamp)
	if (elapsed >= 0 && elapsed < stampInterval && !f.errors.urgent) || f.task.Busy() || f.file == nil {
		return 0
	}
	failed := f.started && f.task.Err() != nil
	if failed {
		f.errors.Record(now, fmt.Errorf("update mark file: %w", f.task.Err()))
	}
	f.lastStamp, f.started = now, true
	f.prepare(now.UnixMilli(), failed)
	f.worker.Start(&f.task)
	return 1
}

func (f *File) prepare(stamp int64, everything bool) {
	le.PutUint64(f.stamp[:], uint64(stamp))
	f.changes = f.errors.takeChanges(f.changes[:0], everything)
}

func (f *File) flush() error {
	if _, err := f.file.WriteAt(f.stamp[:], sbeHeaderLength+activityOffset); err != nil {
		return err
	}
	for _, c := range f.changes {
		if err := c.write(f.file); err != nil {
			return err
		}
	}
	return nil
}

// Close marks a clean stop, which lets Java start at once, and gives up the directory. Call it last.
func (f *File) Close() error {
	if f.file == nil {
		return nil
	}
	f.worker.Close()
	f.prepare(none, true)
	err := errors.Join(f.flush(), f.file.Sync(), f.file.Close(), f.lock.Close())
	f.file = nil
	return err
}

func (c *Config) validate() error {
	switch {
	case c.Dir == "":
		return errors.New("mark file needs a directory")
	case c.ErrorBufferLength < MinErrorBufferLength || c.ErrorBufferLength > MaxErrorBufferLength:
		return fmt.Errorf("error buffer length is %d, but must be from %d to %d",
			c.ErrorBufferLength, MinErrorBufferLength, MaxErrorBufferLength)
	case !c.Kind.layout().startsHeader(c.Header):
		return fmt.Errorf("mark file header is not of schema %d", c.Kind.layout().schemaID)
	case len(c.Header) > tagOffset:
		return fmt.Errorf("channels and paths make the mark file header %d bytes long, but %d is the most", len(c.Header), tagOffset)
	}
	return nil
}

func (c *Config) fill(pid int64, now time.Time, candidateTermID int64) []byte {
	header, layout := make([]byte, headerLength), c.Kind.layout()
	copy(header, c.Header)
	block := header[sbeHeaderLength:]
	le.PutUint32(block, layout.version)
	le.PutUint64(block[activityOffset:], uint64(now.UnixMilli()))
	le.PutUint64(block[startOffset:], uint64(now.UnixMilli()))
	le.PutUint64(block[pidOffset:], uint64(pid))
	le.PutUint32(block[layout.headerLength:], headerLength)
	le.PutUint32(block[layout.errorLength:], uint32(c.ErrorBufferLength))
	if c.Kind != Archive {
		le.PutUint32(block[kindOffset:], uint32(c.Kind))
		le.PutUint64(block[candidateOffset:], uint64(candidateTermID))
	}
	copy(header[tagOffset:], writerTag(block))
	return header
}

func (c *Config) linked() bool { return filepath.Clean(c.MarkDir) != filepath.Clean(c.Dir) }

func writeLink(fsys disk.FS, cfg Config) error {
	link := cfg.path(cfg.Dir, ".lnk")
	if cfg.linked() {
		target, err := filepath.Abs(cfg.MarkDir)
		if err != nil {
			return err
		}
		return disk.WriteAtomic(fsys, link, []byte(target))
	}
	if err := fsys.Remove(link); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
