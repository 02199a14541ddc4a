package archivetool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/segment"
)

const blockLength = 1 << 20

// ErrDamaged is the result of a verification that found damage.
var ErrDamaged = errors.New("the archive is damaged")

// The outcomes of verifying a recording.
const (
	StatusOK = "ok"
	// StatusOpen is a sound recording with no stop position: it is active, or its archive was killed.
	StatusOpen     = "open"
	StatusDamaged  = "damaged"
	StatusRepaired = "repaired"
)

// Finding is the outcome for one recording.
type Finding struct {
	RecordingID int64  `json:"recordingId"`
	Status      string `json:"status"`
	// SoundPosition is the end of the last sound frame before any damage.
	SoundPosition int64  `json:"soundPosition"`
	EndPosition   int64  `json:"endPosition"`
	Problem       string `json:"problem,omitempty"`
}

// Verification is the result of Verify and Repair.
type Verification struct {
	Recordings []Finding `json:"recordings"`
	Faults     []string  `json:"faults,omitempty"`
}

// Verify reads every frame of the chosen recordings, and checks its header and any checksum that it is known
// to have. With allChecksummed every frame must have one, as after Java has recorded with checksums on.
func (t *Tool) Verify(ctx context.Context, id int64, allChecksummed bool) error {
	c, err := t.read()
	if err != nil {
		return err
	}
	v, _, err := t.examine(ctx, c, id, allChecksummed)
	if err != nil {
		return err
	}
	return t.report(v)
}

// Repair verifies, cuts each damaged recording back to its last sound frame, and stops those left open.
func (t *Tool) Repair(ctx context.Context, id int64) error {
	var v *Verification
	err := t.change(func(c *catalog.Catalog) (p plan, err error) {
		var extents []extent
		if v, extents, err = t.examine(ctx, c, id, false); err != nil {
			return p, err
		}
		var steps []string
		for _, f := range v.Recordings {
			if f.Status != StatusOK {
				steps = append(steps, fmt.Sprintf("End recording %d at position %d, which discards %s.",
					f.RecordingID, f.SoundPosition, console.Size(f.EndPosition-f.SoundPosition)))
			}
		}
		if len(steps) > 0 {
			p = plan{strings.Join(steps, "\n"), func(c *catalog.Catalog) error { return t.cut(c, extents, v.Recordings) }}
		}
		return p, nil
	})
	if err != nil {
		return err
	}
	return t.report(v)
}

// cut erases before it moves the stop position, so that an interrupted repair is found again by the next.
func (t *Tool) cut(c *catalog.Catalog, extents []extent, findings []Finding) error {
	for i, e := range extents {
		f := &findings[i]
		if f.Status == StatusOK {
			continue
		}
		discarded, err := t.segments().Cut(e.Layout, e.bases, f.SoundPosition)
		if err == nil {
			err = c.Update(e.RecordingID, func(r *catalog.Recording) {
				r.StopPosition, r.StopTime = f.SoundPosition, time.Now().UnixMilli()
			})
		}
		if err = errors.Join(err, t.segments().Remove(discarded...)); err != nil {
			return fmt.Errorf("repair recording %d: %w", e.RecordingID, err)
		}
		f.Status, f.EndPosition = StatusRepaired, f.SoundPosition
	}
	return nil
}

func (t *Tool) examine(ctx context.Context, c *catalog.Catalog, id int64, allChecksummed bool) (*Verification, []extent, error) {
	extents, err := t.extents(c, id, catalog.Valid)
	if err != nil {
		return nil, nil, err
	}
	v := &Verification{Recordings: []Finding{}}
	if id == Every {
		v.Faults = faultsOf(c)
	}
	progress := t.meter(extents)
	for _, e := range extents {
		if allChecksummed {
			e.Checksummed = segment.Ranges{{To: segment.Onward}}
		}
		f := Finding{RecordingID: e.RecordingID, Status: StatusOK, SoundPosition: e.end, EndPosition: e.end}
		err := t.eachBlock(ctx, &e, progress, func(int64, []byte) error { return nil })
		if damage, ok := errors.AsType[*segment.DamageError](err); ok {
			f.Status, f.SoundPosition, f.Problem = StatusDamaged, damage.Position, damage.Reason
		} else if err != nil {
			return nil, nil, err
		} else if !e.Stopped() {
			f.Status = StatusOpen
		}
		v.Recordings = append(v.Recordings, f)
	}
	return v, extents, nil
}

// eachBlock shows visit a recording in blocks of sound frames. No block spans two segments.
func (t *Tool) eachBlock(ctx context.Context, e *extent, progress *meter, visit func(position int64, block []byte) error) (err error) {
	reader := t.segments().NewReader(e.Layout, e.StartPosition)
	defer func() { err = errors.Join(err, reader.Close()) }()
	defer progress.finish(e)
	var block []byte
	for position := e.StartPosition; position < e.end; position = reader.Position() {
		if block, err = reader.Read(block, blockLength, e.end); err != nil {
			return err
		} else if len(block) == 0 {
			return reader.Overrun(e.end)
		}
		if err := errors.Join(ctx.Err(), visit(position, block)); err != nil {
			return err
		}
		progress.reach(e, reader.Position())
	}
	return nil
}

func (t *Tool) report(v *Verification) error {
	damaged := 0
	for _, f := range v.Recordings {
		if f.Status == StatusDamaged {
			damaged++
		}
	}
	err := t.Print(v, func(w io.Writer) {
		console.Row(w, "ID", "STATUS", "SOUND TO", "END", "PROBLEM")
		for _, f := range v.Recordings {
			console.Row(w, f.RecordingID, f.Status, f.SoundPosition, f.EndPosition, f.Problem)
		}
		for _, fault := range v.Faults {
			console.Row(w, fault)
		}
	})
	switch {
	case err != nil:
		return err
	case damaged > 0:
		return fmt.Errorf("%w in %s: restore from a copy, or cut the damage off with verify --repair",
			ErrDamaged, console.Count(damaged, "recording"))
	case len(v.Faults) > 0:
		return fmt.Errorf("%w in %s: compact drops them", ErrDamaged, console.Count(len(v.Faults), "catalog record"))
	}
	return nil
}
