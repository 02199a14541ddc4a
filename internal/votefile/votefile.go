// Package votefile keeps node-state.dat, which holds the highest term that a member has stood or voted in.
//
//	0         8                24     32          40             48
//	| version | frame header   | term | timestamp | log position | footer frame
//
// A frame header is an SBE header, the frame's length and four bytes of padding.
package votefile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/skein/skein/internal/asyncfile"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// Name is the file's name in the cluster directory.
const Name = "node-state.dat"

// None is the value of every field before the first vote.
const None = -1

const (
	fileLength    = 1 << 20
	usualLength   = 4096
	fileVersion   = 3 << 8
	firstFrame    = 8
	frameHeader   = 16
	voteLength    = 24
	voteTemplate  = 301
	endTemplate   = 304
	schemaID      = 112
	schemaVersion = 10
)

var le = binary.LittleEndian

// Vote is the latest candidacy or vote.
type Vote struct {
	TermID int64
	// Timestamp is in milliseconds since the epoch.
	Timestamp   int64
	LogPosition int64
}

func (v Vote) append(dst []byte) []byte {
	for _, field := range []int64{v.TermID, v.Timestamp, v.LogPosition} {
		dst = le.AppendUint64(dst, uint64(field))
	}
	return dst
}

// File changes in memory at once, and on disk in the background. It belongs to one goroutine.
type File struct {
	vote   Vote
	offset int64
	writer *asyncfile.Writer
}

// Open creates the file in dir if it is missing. Older releases kept the term in the mark file,
// so markTermID, which may be None, stands in while this file has no vote.
func Open(env host.Env, dir string, markTermID int64, sync bool) (*File, error) {
	path := filepath.Join(dir, Name)
	vote, offset, err := read(env.Disk, path)
	var file disk.File
	switch {
	case errors.Is(err, fs.ErrNotExist):
		vote, offset = Vote{None, None, None}, firstFrame+frameHeader
		file, err = disk.CreateAtomic(env.Disk, path, encode(vote), fileLength)
	case err == nil:
		file, err = env.Disk.OpenFile(path, os.O_RDWR)
	}
	if err != nil {
		return nil, err
	}
	// A killed process may have left a vote, or the file's name, in the page cache for this one to rely on.
	if err := errors.Join(file.Sync(), env.Disk.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &File{vote: vote, offset: offset, writer: asyncfile.New(file, env.NewWorker(), sync)}
	if vote.TermID == None {
		f.Raise(Vote{TermID: markTermID, Timestamp: env.Now().UnixMilli(), LogPosition: None})
	}
	return f, nil
}

// Read returns the vote stored in dir, for tools.
func Read(fsys disk.FS, dir string) (Vote, error) {
	vote, _, err := read(fsys, filepath.Join(dir, Name))
	return vote, err
}

// Vote may be ahead of the disk until Flushed says otherwise.
func (f *File) Vote() Vote { return f.vote }

// Raise stores vote if its term is higher than the stored one, and reports whether it was.
func (f *File) Raise(vote Vote) bool {
	if vote.TermID <= f.vote.TermID {
		return false
	}
	f.vote = vote
	f.writer.Queue(asyncfile.Write{Offset: f.offset, Data: vote.append(nil)})
	return true
}

// Flushed reports that the vote is durable, and so may be sent. An error is final.
func (f *File) Flushed() (bool, error) { return f.writer.Flushed() }

// Close waits until the vote is written.
func (f *File) Close() error { return f.writer.Close() }

func encode(vote Vote) []byte {
	data := le.AppendUint64(nil, fileVersion)
	data = vote.append(appendFrameHeader(data, voteTemplate, voteLength))
	return appendFrameHeader(data, endTemplate, 0)
}

func appendFrameHeader(dst []byte, template, blockLength uint16) []byte {
	for _, field := range []uint16{blockLength, template, schemaID, schemaVersion} {
		dst = le.AppendUint16(dst, field)
	}
	return le.AppendUint64(dst, frameHeader+uint64(blockLength))
}

// read finds the vote and its offset among frames that a later release may have added.
func read(fsys disk.FS, path string) (vote Vote, offset int64, err error) {
	if vote, offset, err = readWithin(fsys, path, usualLength); err != nil {
		return readWithin(fsys, path, fileLength)
	}
	return vote, offset, nil
}

func readWithin(fsys disk.FS, path string, limit int64) (vote Vote, offset int64, err error) {
	data, err := disk.ReadPrefix(fsys, path, limit)
	if err != nil {
		return Vote{}, 0, err
	}
	if len(data) >= firstFrame && data[2] != 0 {
		return Vote{}, 0, fmt.Errorf("%s has major version %d, and only 0 is supported", path, data[2])
	}
	for at := firstFrame; at+frameHeader <= len(data); {
		template, length := le.Uint16(data[at+2:]), int(le.Uint32(data[at+8:]))
		if template == endTemplate && offset != 0 {
			return vote, offset, nil
		}
		if length < frameHeader || length > len(data)-at {
			break
		}
		if template == voteTemplate && length >= frameHeader+voteLength && offset == 0 {
			offset = int64(at + frameHeader)
			body := data[offset:]
			vote = Vote{int64(le.Uint64(body)), int64(le.Uint64(body[8:])), int64(le.Uint64(body[16:]))}
		}
		at += (length + 7) &^ 7
	}
	return Vote{}, 0, fmt.Errorf("%s is damaged: it lacks a candidate term followed by a footer", path)
}
