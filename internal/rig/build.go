package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Tree is the top directory of Skein's source.
type Tree string

// Build builds a main package, such as "./cmd/skein", and returns the program's path.
// It links again only if the source has changed.
func (t Tree) Build(pkg string) (string, error) {
	path := filepath.Join(t.buildDir(), "bin", pkg, filepath.Base(pkg))
	// go build replaces the file rather than writing into it, so running copies are safe.
	return path, withLock(filepath.Dir(path), func() error { return t.run("go", "build", "-buildvcs=false", "-o", path, pkg) })
}

// buildDir holds what is built on demand, shared by all processes.
func (t Tree) buildDir() string { return filepath.Join(string(t), "build", "test") }

func (t Tree) run(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir = string(t)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

// withLock makes a directory, and runs f while no other process holds it.
func withLock(dir string, f func() error) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	return f()
}
