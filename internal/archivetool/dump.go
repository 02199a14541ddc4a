package archivetool

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/frame"
)

// DumpedFrame is one line of a dump in JSON.
type DumpedFrame struct {
	RecordingID int64 `json:"recordingId"`
	Position    int64 `json:"position"`
	// Kind is message, padding, or first, middle or last fragment.
	Kind     string `json:"kind"`
	Length   int    `json:"length"`
	Reserved int64  `json:"reservedValue"`
	Payload  []byte `json:"payload,omitempty"`
}

var fragmentKinds = map[uint8]string{
	frame.Unfragmented: "message", frame.FlagBegin: "first fragment", 0: "middle fragment", frame.FlagEnd: "last fragment",
}

// Dump prints the frames of each chosen recording: at most limit of them, or all when limit is zero.
func (t *Tool) Dump(ctx context.Context, id, limit int64) error {
	c, err := t.read()
	if err != nil {
		return err
	}
	extents, err := t.extents(c, id, catalog.Valid)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(t.Out)
	for i := 0; i < len(extents) && err == nil; i++ {
		err = t.dump(ctx, out, &extents[i], limit)
	}
	return errors.Join(err, out.Flush())
}

func (t *Tool) dump(ctx context.Context, out io.Writer, e *extent, limit int64) error {
	write := json.NewEncoder(out).Encode
	if !t.JSON {
		console.Row(out, fmt.Sprintf("Recording %d, stream %d of %s, positions %d to %d",
			e.RecordingID, e.StreamID, e.OriginalChannel, e.StartPosition, e.end))
	}
	var failure error
	shown := int64(0)
	reached, err := t.segments().Walk(e.Layout, e.StartPosition, e.end, func(position int64, f frame.Frame) bool {
		if failure = ctx.Err(); failure != nil || limit > 0 && shown == limit {
			return false
		}
		shown++
		d := DumpedFrame{e.RecordingID, position, "padding", f.Length() - frame.HeaderLength, f.Reserved(), nil}
		if !f.IsPadding() {
			d.Kind, d.Payload = fragmentKinds[f.Flags()&frame.Unfragmented], f.Payload()
		}
		if t.JSON {
			failure = write(d)
		} else {
			_, failure = fmt.Fprintf(out, "position %d: %s of %s\n%s", position, d.Kind, console.Count(d.Length, "byte"), hex.Dump(d.Payload))
		}
		return failure == nil
	})
	if err = errors.Join(err, failure); err == nil && reached < e.end && !t.JSON {
		console.Row(out, fmt.Sprintf("%s more; --limit 0 shows everything", console.Size(e.end-reached)))
	}
	return err
}
