package archivetool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemark"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
)

// Owner is what the mark file says about the archive that last ran in the directory.
type Owner struct {
	ArchiveID      int64     `json:"archiveId"`
	PID            int64     `json:"pid"`
	Active         bool      `json:"active"`
	Started        time.Time `json:"started"`
	LastActivity   time.Time `json:"lastActivity,omitzero"`
	ControlChannel string    `json:"controlChannel"`
	AeronDir       string    `json:"aeronDir"`
}

// Entry is a recording. Its JSON names are those of the protocol's descriptor.
type Entry struct {
	RecordingID     int64     `json:"recordingId"`
	State           string    `json:"state"`
	StartTime       time.Time `json:"startTime"`
	StopTime        time.Time `json:"stopTime,omitzero"`
	StartPosition   int64     `json:"startPosition"`
	StopPosition    int64     `json:"stopPosition"`
	InitialTermID   int32     `json:"initialTermId"`
	SegmentLength   int32     `json:"segmentFileLength"`
	TermLength      int32     `json:"termBufferLength"`
	MTU             int32     `json:"mtuLength"`
	SessionID       int32     `json:"sessionId"`
	StreamID        int32     `json:"streamId"`
	StrippedChannel string    `json:"strippedChannel"`
	OriginalChannel string    `json:"originalChannel"`
	SourceIdentity  string    `json:"sourceIdentity"`
	Checksummed     bool      `json:"checksummed"`
}

// Description is the result of Describe.
type Description struct {
	// Archive is nil when there is no mark file.
	Archive    *Owner   `json:"archive"`
	Recordings []Entry  `json:"recordings"`
	Faults     []string `json:"faults,omitempty"`
}

func entryOf(r *catalog.Recording) Entry {
	covered, until := r.Checksummed.At(r.StartPosition)
	e := Entry{
		RecordingID: r.RecordingID, State: r.State.String(), StartTime: time.UnixMilli(r.StartTime).UTC(),
		StartPosition: r.StartPosition, StopPosition: r.StopPosition, InitialTermID: r.InitialTermID,
		SegmentLength: r.SegmentLength, TermLength: r.TermLength, MTU: r.MTU, SessionID: r.SessionID, StreamID: r.StreamID,
		StrippedChannel: r.StrippedChannel, OriginalChannel: r.OriginalChannel, SourceIdentity: r.SourceIdentity,
		Checksummed: covered && until >= r.StopPosition,
	}
	if r.StopTime != catalog.Null {
		e.StopTime = time.UnixMilli(r.StopTime).UTC()
	}
	return e
}

func faultsOf(c *catalog.Catalog) (texts []string) {
	for _, fault := range c.Faults() {
		texts = append(texts, fault.Error())
	}
	return texts
}

func (t *Tool) owner() (*Owner, *markfile.Mark, error) {
	mark, err := markfile.Read(disk.OS, t.place())
	if err != nil {
		return nil, nil, t.notAnArchive(err)
	}
	var header archivemark.MarkFileHeader
	if _, err := header.Decode(mark.Header); err != nil {
		return nil, nil, fmt.Errorf("read %q: %w", mark.Path, err)
	}
	return &Owner{
		ArchiveID: header.ArchiveID, PID: mark.PID, Active: mark.Running(time.Now()),
		Started: mark.Started.UTC(), LastActivity: mark.Activity.UTC(),
		ControlChannel: string(header.ControlChannel), AeronDir: string(header.AeronDirectory),
	}, mark, nil
}

// Describe prints one recording in full, or a table of the valid ones; with all, of every entry.
func (t *Tool) Describe(id int64, all bool) error {
	c, err := t.read()
	if err != nil {
		return err
	}
	states := []catalog.State{catalog.Valid}
	if all {
		states = anyState
	}
	chosen, err := choose(c, id, states...)
	if err != nil {
		return err
	}
	d := Description{Recordings: []Entry{}, Faults: faultsOf(c)}
	if d.Archive, _, err = t.owner(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.Faults = append(d.Faults, err.Error())
	}
	for r := range chosen {
		d.Recordings = append(d.Recordings, entryOf(&r))
	}
	if id != Every {
		return t.Print(d, d.Recordings[0].writeFields)
	}
	return t.Print(d, d.writeTable)
}

func (d *Description) writeTable(w io.Writer) {
	if o := d.Archive; o != nil {
		state := "not running"
		if o.Active {
			state = "last active " + console.Clock(o.LastActivity)
		}
		console.Row(w, fmt.Sprintf("Archive %d, pid %d, started %s, %s", o.ArchiveID, o.PID, console.Clock(o.Started), state))
		console.Row(w)
	}
	console.Row(w, "ID", "STATE", "STARTED", "START", "STOP", "LENGTH", "STREAM", "SESSION", "CHANNEL")
	for _, e := range d.Recordings {
		stop, length := "open", "-"
		if e.StopPosition != catalog.Null {
			stop, length = fmt.Sprint(e.StopPosition), console.Size(e.StopPosition-e.StartPosition)
		}
		console.Row(w, e.RecordingID, e.State, console.Clock(e.StartTime), e.StartPosition, stop, length, e.StreamID, e.SessionID, e.OriginalChannel)
	}
	for _, fault := range d.Faults {
		console.Row(w, "warning: "+fault)
	}
}

func (e *Entry) writeFields(w io.Writer) {
	console.Row(w, "recording", e.RecordingID)
	console.Row(w, "state", e.State)
	console.Row(w, "started", console.Clock(e.StartTime))
	console.Row(w, "stopped", console.Clock(e.StopTime))
	console.Row(w, "start position", e.StartPosition)
	console.Row(w, "stop position", e.StopPosition)
	console.Row(w, "initial term id", e.InitialTermID)
	console.Row(w, "term length", console.Size(int64(e.TermLength)))
	console.Row(w, "segment length", console.Size(int64(e.SegmentLength)))
	console.Row(w, "MTU", e.MTU)
	console.Row(w, "stream", e.StreamID)
	console.Row(w, "session", e.SessionID)
	console.Row(w, "channel", e.OriginalChannel)
	console.Row(w, "stripped channel", e.StrippedChannel)
	console.Row(w, "source", e.SourceIdentity)
	console.Row(w, "checksummed", e.Checksummed)
}

// CountEntries prints the number of valid recordings.
func (t *Tool) CountEntries() error {
	c, err := t.read()
	if err != nil {
		return err
	}
	valid := 0
	for r := range c.All() {
		if r.State == catalog.Valid {
			valid++
		}
	}
	return t.Print(map[string]int{"count": valid}, func(w io.Writer) { console.Row(w, valid) })
}

// PID prints the process id of the archive that last ran in the directory.
func (t *Tool) PID() error {
	owner, _, err := t.owner()
	if err != nil {
		return err
	}
	return t.Print(owner, func(w io.Writer) { console.Row(w, owner.PID) })
}

// Errors prints the archive's error log, and its driver's if that is still there.
func (t *Tool) Errors() error {
	owner, mark, err := t.owner()
	if err != nil {
		return err
	}
	return t.PrintErrors(owner.AeronDir, console.ErrorLog{Component: "archive", Errors: mark.Errors})
}
