// Package clustertool inspects, steers and mends a cluster member, Skein's or Java's, given its directory.
//
// Verbs that read files work whether or not the member runs. Those that steer reach it through the media
// driver that its mark file names. Those that change files hold the directory as a member does, so they
// refuse while one runs, and none can start meanwhile.
package clustertool

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/recordinglog"
)

// Tool runs verbs on one member.
type Tool struct {
	console.Console
	// Dir is the cluster directory, and ArchiveDir the member's archive.
	Dir, ArchiveDir string
	// Timeout bounds a verb that waits for a running member.
	Timeout time.Duration
}

func (t *Tool) place() markfile.Place {
	return markfile.Place{Kind: markfile.ConsensusModule, Dir: t.Dir}
}

func (t *Tool) notAMember(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q is not a cluster directory: %w", t.Dir, err)
	}
	return err
}

func (t *Tool) entries() (recordinglog.Entries, error) {
	entries, err := recordinglog.Read(disk.OS, t.Dir)
	return entries, t.notAMember(err)
}

// A plan is what a verb would change. It is drawn up without writing, so that a refusal leaves no trace.
type plan struct {
	// question is empty when nothing is lost by going ahead.
	question string
	// entries is the new recording log, or nil when there is nothing to do.
	entries recordinglog.Entries
	// backup keeps the old file beside the new.
	backup bool
}

// change holds the directory, draws up a plan, and carries it out once it is confirmed.
func (t *Tool) change(draw func(recordinglog.Entries) (plan, error)) (err error) {
	// Holding creates a lock file, which a mistyped path should not get.
	if _, err := t.entries(); err != nil {
		return err
	}
	hold, err := markfile.Hold(disk.OS, t.place(), time.Now())
	if err != nil {
		return fmt.Errorf("a member must be stopped before its directory is changed: %w", err)
	}
	defer func() { err = errors.Join(err, hold.Close()) }()
	entries, err := t.entries()
	if err != nil {
		return err
	}
	p, err := draw(entries)
	if err != nil || p.entries == nil {
		return err
	}
	if p.question != "" {
		if err := t.Confirm(p.question); err != nil {
			return err
		}
	}
	if p.backup {
		if err := t.backUp(); err != nil {
			return err
		}
	}
	return p.entries.Replace(disk.OS, t.Dir)
}
