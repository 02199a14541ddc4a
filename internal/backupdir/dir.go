// Package backupdir knows a backup's files: it follows the log in them, checks them, and restores from them.
//
// A backup is laid out as a member is, with an archive and a recording.log, and has one file of its own.
package backupdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/votefile"
)

const (
	none = -1
	// NoteName is the file in the cluster directory that holds a Note.
	NoteName = "backup.json"
)

// Place names the two directories of a backup or a member.
type Place struct{ Archive, Cluster string }

// In is the usual layout under one directory.
func In(dir string) Place {
	return Place{Archive: filepath.Join(dir, "archive"), Cluster: filepath.Join(dir, "cluster")}
}

// Note says how much of the recorded log is known to be committed.
type Note struct {
	// Confirmed is committed. Every term whose first entry ends by Listed is in recording.log.
	Confirmed int64 `json:"confirmed"`
	Listed    int64 `json:"listed"`
	// Exact says that whatever is recorded beyond Confirmed is committed too.
	Exact bool `json:"exact"`
	// Term is the highest that a source has been in.
	Term int64 `json:"term"`
	// Mark is random, and tells this backup's recordings from all others in its archive.
	Mark string `json:"mark,omitempty"`
	// Named says that recording.log has named one of them.
	Named bool `json:"named,omitempty"`
}

// Committed is the end of the committed part of a log that is recorded up to end.
func (n Note) Committed(end int64) int64 {
	if n.Exact {
		return end
	}
	return min(n.Confirmed, end)
}

// ReadNote refuses a member's directory, whose log may end in entries that were never committed.
// A backup that Java made has no note, and is taken as it is.
func ReadNote(fsys disk.FS, clusterDir string) (Note, error) {
	if _, err := disk.ReadPrefix(fsys, filepath.Join(clusterDir, votefile.Name), 0); err == nil {
		return Note{}, fmt.Errorf("%q belongs to a cluster member, not to a backup: it has %s", clusterDir, votefile.Name)
	}
	path := filepath.Join(clusterDir, NoteName)
	data, err := disk.ReadFile(fsys, path)
	if errors.Is(err, fs.ErrNotExist) {
		return Note{Exact: true, Term: none}, nil
	} else if err != nil {
		return Note{}, err
	}
	var note Note
	if err := json.Unmarshal(data, &note); err != nil {
		return Note{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return note, nil
}

// Write replaces the note, whole or not at all.
func (n Note) Write(fsys disk.FS, clusterDir string) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return disk.WriteAtomic(fsys, filepath.Join(clusterDir, NoteName), append(data, '\n'))
}
