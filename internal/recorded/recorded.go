// Package recorded reads the recordings in an archive's directory as streams, with no driver and no archive.
// It writes nothing, and is safe beside a running archive.
package recorded

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

// ErrUnknown matches a recording that the catalog lacks, or has as invalid or purged.
var ErrUnknown = errors.New("unknown recording id")

// Archive is a directory as it was when it was opened. It holds no file open.
type Archive struct {
	dir     segment.Dir
	catalog *catalog.Catalog
}

// Open reads the catalog. Its error matches fs.ErrNotExist when there is none.
func Open(path string) (*Archive, error) {
	dir := segment.Dir{FS: disk.OS, Path: path}
	c, err := catalog.Open(dir, catalog.Options{ReadOnly: true})
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%q is not an archive's directory: %w", path, err)
	}
	if err != nil {
		return nil, err
	}
	return &Archive{dir, c}, nil
}

// Recording is a catalog entry with the position at which it ends, whether or not it has been stopped.
type Recording struct {
	catalog.Recording
	End int64

	dir segment.Dir
}

// Recording finds a valid recording.
func (a *Archive) Recording(id int64) (*Recording, error) {
	entry, found := a.catalog.Get(id)
	if !found {
		return nil, fmt.Errorf("%w: %d", ErrUnknown, id)
	}
	r := &Recording{entry, entry.StopPosition, a.dir}
	if entry.Stopped() {
		return r, nil
	}
	bases, err := a.dir.Bases(id)
	if err == nil {
		r.End, err = a.dir.FindEnd(entry.Layout, bases, entry.Durable)
	}
	return r, err
}

// Holds reports whether a replay can begin at position.
func (r *Recording) Holds(position int64) bool {
	return r.StartPosition <= position && position <= r.End
}

// Image reads from position, which must be a frame boundary, to the end.
func (r *Recording) Image(position int64) *Image {
	return &Image{
		reader: r.dir.NewReader(r.Layout, position), position: position, end: r.End,
		info: stream.ImageInfo{
			SourceIdentity: r.SourceIdentity, JoinPosition: position, SessionID: r.SessionID,
			InitialTermID: r.InitialTermID, TermLength: r.TermLength, MTU: int(r.MTU),
		},
	}
}

// Image is a recording as a [stream.Image]. It closes where the recording is damaged, and Err says why.
type Image struct {
	info          stream.ImageInfo
	reader        *segment.Reader
	position, end int64
	// unread is the part of block from position on.
	block, unread []byte
	err           error
}

var _ stream.Image = (*Image)(nil)

// Info describes the stream that was recorded.
func (i *Image) Info() *stream.ImageInfo { return &i.info }

// Read is that of stream.Image, for limits that never fall.
func (i *Image) Read(limit int64, maxBytes int, consume func(block []byte) int) int {
	if len(i.unread) == 0 && i.err == nil {
		i.fill(min(limit, i.end), maxBytes)
	}
	if len(i.unread) == 0 {
		return 0
	}
	read := consume(i.unread)
	i.unread, i.position = i.unread[read:], i.position+int64(read)
	return read
}

func (i *Image) fill(limit int64, maxBytes int) {
	i.block, i.err = i.reader.Read(i.block, maxBytes, limit)
	length := int(i.reader.Position() - i.position)
	if length == 0 && i.err == nil && limit == i.end && i.position < i.end {
		i.err = i.reader.Overrun(i.end)
	}
	// A segment need not hold the body of a last padding frame, but a block does.
	i.block = slices.Grow(i.block, length-len(i.block))[:length]
	i.unread = i.block
}

// Position is where the next Read starts.
func (i *Image) Position() int64 { return i.position }

// Err is the damage or failure that the position has reached, if any.
func (i *Image) Err() error {
	if len(i.unread) > 0 {
		return nil
	}
	return i.err
}

// IsClosed reports that Err is set.
func (i *Image) IsClosed() bool { return i.Err() != nil }

// IsEndOfStream reports that everything has been read.
func (i *Image) IsEndOfStream() bool { return i.position >= i.end }

// EndOfStreamPosition is the recording's end.
func (i *Image) EndOfStreamPosition() int64 { return i.end }

// ActiveTransportCount is zero, as for IPC.
func (i *Image) ActiveTransportCount() int { return 0 }

// Reject closes the image.
func (i *Image) Reject(reason string) { i.unread, i.err = nil, errors.New(reason) }

// Close releases the open segment.
func (i *Image) Close() error { return i.reader.Close() }
