package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/segment"
)

// Holding is how much of a load's messages a member's recorded log has.
type Holding struct {
	// Through says that messages 1 to Through are there, intact and in order.
	Through int64
	// Position is where the last of them ends, and Checksum covers every entry up to there.
	Position int64
	Checksum uint32
}

// AwaitLogs waits until every member's log holds a load's messages 1 to acked, and fails if the logs differ up to there.
func (c *Cluster) AwaitLogs(ctx context.Context, acked int64) (Holding, error) {
	var first Holding
	for id := range c.Kinds {
		held, err := c.AwaitLog(ctx, id, acked)
		switch {
		case err != nil:
			return held, err
		case id == 0:
			first = held
		case held != first:
			return held, fmt.Errorf("the logs differ: member 0 has %+v, and member %d has %+v", first, id, held)
		}
	}
	return first, nil
}

// AwaitLog waits until one member's log holds a load's messages 1 to acked.
func (c *Cluster) AwaitLog(ctx context.Context, id int, acked int64) (Holding, error) {
	return AwaitLog(ctx, c.Dir(id), acked)
}

// AwaitLog waits until the log in a member's directory holds a load's messages 1 to acked.
func AwaitLog(ctx context.Context, dir string, acked int64) (Holding, error) {
	for {
		held, err := readLog(dir, acked)
		if err != nil || held.Through == acked {
			return held, err
		}
		select {
		case <-ctx.Done():
			return held, fmt.Errorf("the log in %s holds %d of %d messages: %w", dir, held.Through, acked, context.Cause(ctx))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// ReadLog follows a load's messages through a member's recorded log, up to number limit.
// A message that was sent again after a leader change may be there twice. The log must be the archive's
// first recording, and unpurged. This is a second reader, so that a fault in the archive's own cannot hide.
func (c *Cluster) ReadLog(id int, limit int64) (Holding, error) { return readLog(c.Dir(id), limit) }

func readLog(dir string, limit int64) (Holding, error) {
	r := logReader{limit: limit}
	for r.held.Through < limit {
		base := r.position
		file, err := os.Open(filepath.Join(dir, "archive", segment.Name(0, base)))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return r.held, err
		}
		err = r.readSegment(bufio.NewReaderSize(file, 1<<20))
		if _ = file.Close(); err != nil && !errors.Is(err, io.EOF) {
			return r.held, err
		}
		if r.position == base {
			break
		}
	}
	return r.held, nil
}

type logReader struct {
	limit, position int64
	checksum        uint32
	message         []byte
	held            Holding
}

// readSegment stops at the first frame that is not whole, since the member may be writing it.
func (r *logReader) readSegment(in *bufio.Reader) error {
	for r.held.Through < r.limit {
		header, err := in.Peek(frame.HeaderLength)
		if err != nil {
			return err
		}
		f := frame.Frame(header)
		span := f.Span()
		if f.Length() < frame.HeaderLength || (!f.IsPadding() && span > in.Size()) {
			return nil
		}
		if !f.IsPadding() {
			if f, err = in.Peek(span); err != nil {
				return err
			}
			r.take(f, r.position+int64(span))
		}
		r.position += int64(span)
		if _, err := in.Discard(span); err != nil {
			return err
		}
	}
	return nil
}

func (r *logReader) take(f frame.Frame, end int64) {
	if f.Flags()&frame.FlagBegin != 0 {
		r.message = r.message[:0]
	}
	r.message = append(r.message, f.Payload()...)
	if f.Flags()&frame.FlagEnd == 0 {
		return
	}
	r.checksum = crc32.Update(r.checksum, crc32.IEEETable, r.message)
	var header clustermsg.SessionMessageHeader
	if n, err := header.Decode(r.message); err == nil {
		if sequence, intact := load.Sequence(r.message[n:]); intact && sequence == r.held.Through+1 {
			r.held = Holding{Through: sequence, Position: end, Checksum: r.checksum}
		}
	}
}
