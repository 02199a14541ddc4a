package archiveserver

import (
	"time"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/segment"
)

// maxPieceLength bounds what one poll copies into a publication.
const maxPieceLength = 128 << 10

var everywhere = segment.Ranges{{From: 0, To: segment.Onward}}

// feed reads ahead for a replay. A worker reads, checks and relabels one chunk while the loop sends the
// other, so neither a cold page cache nor checksums hold up the loop.
type feed struct {
	server     *Server
	worker     host.Worker
	readLength int
	// position is the end of what has been handed to the loop, and err what stopped the reading there.
	position int64
	err      error
	// fruitless is the limit of the last read, if no whole frame lay below it.
	fruitless int64
	ready     chunk

	// The fields below belong to task while reading is set.
	task                host.Task
	reading             bool
	reader              *segment.Reader
	sessionID, streamID int32
	length              int
	limit               int64
	filling             chunk
	took                time.Duration
}

// chunk is one read, cut into what single calls can publish.
type chunk struct {
	data   []byte
	pieces []piece
	sent   int
}

// piece is either data frames or, without them, padding of a frame length.
type piece struct {
	frames  []byte
	padding int
}

func newFeed(s *Server, rec *catalog.Recording, position int64, readLength int) *feed {
	f := &feed{
		server: s, worker: s.jobs.borrow(), readLength: readLength, position: position, fruitless: null,
		reader: s.dir.NewReader(rec.Layout, position),
	}
	f.task.Run = f.read
	return f
}

// poll collects a finished read once the last has been sent, and starts the next.
func (f *feed) poll(limit, end int64) (work int) {
	if f.reading && !f.task.Busy() && f.next() == nil {
		f.reading, f.ready, f.filling = false, f.filling, f.ready
		f.position, f.err = f.reader.Position(), f.task.Err()
		f.server.stats.reads.add(len(f.ready.data), f.took)
		if f.fruitless = null; len(f.ready.data) == 0 {
			f.fruitless = f.limit
		}
		work++
	}
	if !f.reading && f.err == nil && f.position < min(limit, end) && limit != f.fruitless {
		f.reading, f.limit, f.length = true, limit, int(min(int64(f.readLength), end-f.position))
		f.worker.Start(&f.task)
		work++
	}
	return work
}

// next is the piece to send, or nil.
func (f *feed) next() *piece {
	if f.ready.sent == len(f.ready.pieces) {
		return nil
	}
	return &f.ready.pieces[f.ready.sent]
}

// idle reports that everything read has been sent.
func (f *feed) idle() bool { return !f.reading && f.next() == nil }

// read runs on the worker.
func (f *feed) read() (err error) {
	s, layout := f.server, &f.reader.Layout
	if s.cfg.VerifyAll {
		layout.Checksummed = everywhere
	} else if rec, found := s.catalog.Get(layout.RecordingID); found {
		layout.Checksummed = rec.Checksummed
	}
	start := s.stats.start()
	c := &f.filling
	c.data, err = f.reader.Read(c.data, f.length, f.limit)
	f.took = s.stats.since(start)
	c.cut(f.sessionID, f.streamID)
	return err
}

// cut gives the frames the replay's identity, and divides them into pieces.
func (c *chunk) cut(sessionID, streamID int32) {
	c.pieces, c.sent = c.pieces[:0], 0
	for rest := c.data; len(rest) > 0; {
		if f := frame.Frame(rest); f.IsPadding() {
			c.pieces, rest = append(c.pieces, piece{padding: f.Length()}), rest[min(f.Span(), len(rest)):]
			continue
		}
		end := 0
		for end < min(len(rest), maxPieceLength) && !frame.Frame(rest[end:]).IsPadding() {
			span := frame.Frame(rest[end:]).Span()
			for runEnd := end + frame.RunLength(rest[end:min(len(rest), maxPieceLength+span)]); end < runEnd; end += span {
				frame.Frame(rest[end:]).SetSessionID(sessionID)
				frame.Frame(rest[end:]).SetStreamID(streamID)
			}
		}
		c.pieces, rest = append(c.pieces, piece{frames: rest[:end]}), rest[end:]
	}
}

// close does not wait for a read that is under way.
func (f *feed) close() { f.server.jobs.giveBack(f.worker, f.reader.Close) }
