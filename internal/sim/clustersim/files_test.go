package clustersim

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim"
)

// archive reads a host's files beside it. Reads change nothing, so they leave the run as it would have been.
type archive struct {
	segment.Dir
	oracle  *oracle
	catalog *catalog.Catalog
	entries []recordinglog.Entry
}

var errNoTerm = errors.New("no term is listed")

func (o *oracle) openArchive(h *sim.Host) (a *archive, err error) {
	a = &archive{Dir: segment.Dir{FS: h.Disk.Inspect(), Path: archiveDir}, oracle: o}
	if a.entries, err = recordinglog.Read(a.FS, clusterDir); err == nil {
		a.catalog, err = catalog.Open(a.Dir, catalog.Options{ReadOnly: true})
	}
	return a, err
}

func (o *oracle) inspect(h *sim.Host, check func(*archive) error) {
	a, err := o.openArchive(h)
	if err == nil {
		err = check(a)
	}
	if err != nil {
		o.cluster.fail("%s's files: %v", h.Name, err)
	}
}

func (a *archive) logID() (int64, error) {
	for _, e := range slices.Backward(a.entries) {
		if e.Type == recordinglog.Term && !e.Invalid {
			return e.RecordingID, nil
		}
	}
	return 0, errNoTerm
}

// walk visits frames with their session ids blanked and padding cut to its header, since the rest may differ
// between members. It starts no lower than the recording does, and a negative to stands for its end.
func (a *archive) walk(recordingID, from, to int64, visit func(position int64, f frame.Frame) error) (err error) {
	recording, found := a.catalog.Get(recordingID)
	if !found {
		return fmt.Errorf("recording %d is not in the catalog", recordingID)
	}
	if from = max(from, recording.StartPosition); to < 0 {
		to = recording.StopPosition
	}
	reader, o := a.NewReader(recording.Layout, from), a.oracle
	defer reader.Close()
	for from < to {
		if o.block, err = reader.Read(o.block, 32<<10, to); err != nil {
			return err
		} else if len(o.block) == 0 {
			return reader.Overrun(to)
		}
		for f := range segment.Frames(o.block) {
			length := f.Length()
			if f.SetSessionID(0); f.IsPadding() {
				length = frame.HeaderLength
			}
			if err := visit(from, f[:length]); err != nil {
				return err
			}
			from += int64(f.Span())
		}
	}
	return nil
}

// checkCommitted compares a stretch of the log with what the first to get there held.
func (a *archive) checkCommitted(from, to int64) error {
	id, err := a.logID()
	if err != nil {
		return fmt.Errorf("%d is committed, but %w", to, err)
	}
	o := a.oracle
	if more := int(to) - len(o.log); more > 0 {
		if cap(o.log) < int(to) {
			o.log = slices.Grow(o.log, int(to))
		}
		o.log = o.log[:to]
	}
	return a.walk(id, from, to, func(position int64, f frame.Frame) error {
		if known := frame.Frame(o.log[position:]); known.Length() == 0 {
			copy(known, f)
		} else if !bytes.HasPrefix(known, f) {
			return fmt.Errorf("the committed frame at %d has changed", position)
		}
		return nil
	})
}

// checkLog reads what a member holds to be committed. A damaged one is judged by what it applies and passes on.
func (o *oracle) checkLog(m *member) {
	from, to := m.checked, m.status.CommitPosition
	if m.checked = to; from < to && !m.damaged {
		o.inspect(m.Host, func(a *archive) error { return a.checkCommitted(from, to) })
	}
}

// checkTerms holds of members that follow one leader.
func (o *oracle) checkTerms() {
	bases := map[int64]int64{}
	for _, m := range o.cluster.members {
		o.inspect(m.Host, func(a *archive) error {
			for _, e := range a.entries {
				if e.Type != recordinglog.Term || e.Invalid {
					continue
				}
				if base, known := bases[e.TermID]; known && base != e.TermBase {
					return fmt.Errorf("term %d begins at %d, but at %d on another member", e.TermID, e.TermBase, base)
				}
				bases[e.TermID] = e.TermBase
			}
			return nil
		})
	}
}

func (o *oracle) checkSnapshots(m *member) {
	if !m.damaged {
		o.inspect(m.Host, (*archive).checkSnapshots)
	}
}

func (a *archive) snapshots() []recordinglog.Entry {
	return slices.DeleteFunc(slices.Clone(a.entries), func(e recordinglog.Entry) bool {
		return e.Type != recordinglog.Snapshot || e.Invalid
	})
}

func (a *archive) checkSnapshots() error {
	for _, e := range a.snapshots() {
		payloads := fmt.Appendf(nil, "term %d from %d at %d:", e.TermID, e.TermBase, e.Timestamp)
		if err := a.walk(e.RecordingID, 0, -1, func(_ int64, f frame.Frame) error {
			payloads = append(payloads, f[frame.HeaderLength:]...)
			return nil
		}); err != nil {
			return err
		}
		key := [2]int64{e.LogPosition, int64(e.ServiceID)}
		if first, known := a.oracle.snapshots[key]; known && !bytes.Equal(first, payloads) {
			return fmt.Errorf("service %d's snapshot at %d differs:\n%.600q\n%.600q", e.ServiceID, e.LogPosition, first, payloads)
		}
		a.oracle.snapshots[key] = payloads
	}
	return nil
}
