package archivetool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemark"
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
		ArchiveID: header.ArchiveID, PID: mark.PID, Active: mark.Fresh(time.Now()),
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
		return t.print(d, d.Recordings[0].writeFields)
	}
	return t.print(d, d.writeTable)
}

func (d *Description) writeTable(w io.Writer) {
	if o := d.Archive; o != nil {
		state := "not running"
		if o.Active {
			state = "last active " + clock(o.LastActivity)
		}
		row(w, fmt.Sprintf("Archive %d, pid %d, started %s, %s", o.ArchiveID, o.PID, clock(o.Started), state))
		row(w)
	}
	row(w, "ID", "STATE", "STARTED", "START", "STOP", "LENGTH", "STREAM", "SESSION", "CHANNEL")
	for _, e := range d.Recordings {
		stop, length := "open", "-"
		if e.StopPosition != catalog.Null {
			stop, length = fmt.Sprint(e.StopPosition), size(e.StopPosition-e.StartPosition)
		}
		row(w, e.RecordingID, e.State, clock(e.StartTime), e.StartPosition, stop, length, e.StreamID, e.SessionID, e.OriginalChannel)
	}
	for _, fault := range d.Faults {
		row(w, "warning: "+fault)
	}
}

func (e *Entry) writeFields(w io.Writer) {
	row(w, "recording", e.RecordingID)
	row(w, "state", e.State)
	row(w, "started", clock(e.StartTime))
	row(w, "stopped", clock(e.StopTime))
	row(w, "start position", e.StartPosition)
	row(w, "stop position", e.StopPosition)
	row(w, "initial term id", e.InitialTermID)
	row(w, "term length", size(int64(e.TermLength)))
	row(w, "segment length", size(int64(e.SegmentLength)))
	row(w, "MTU", e.MTU)
	row(w, "stream", e.StreamID)
	row(w, "session", e.SessionID)
	row(w, "channel", e.OriginalChannel)
	row(w, "stripped channel", e.StrippedChannel)
	row(w, "source", e.SourceIdentity)
	row(w, "checksummed", e.Checksummed)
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
	return t.print(map[string]int{"count": valid}, func(w io.Writer) { row(w, valid) })
}

// PID prints the process id of the archive that last ran in the directory.
func (t *Tool) PID() error {
	owner, _, err := t.owner()
	if err != nil {
		return err
	}
	return t.print(owner, func(w io.Writer) { row(w, owner.PID) })
}

// LoggedError is one distinct error of the archive or its driver.
type LoggedError struct {
	Component string    `json:"component"`
	Count     int       `json:"count"`
	First     time.Time `json:"first"`
	Last      time.Time `json:"last"`
	Text      string    `json:"text"`
}

// Errors prints the archive's error log, and its driver's if that is still there.
func (t *Tool) Errors() error {
	owner, mark, err := t.owner()
	if err != nil {
		return err
	}
	ofDriver, err := markfile.DriverErrors(disk.OS, owner.AeronDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the errors of the driver in %q: %w", owner.AeronDir, err)
	}
	logged := []LoggedError{}
	add := func(component string, observations []markfile.Observation) {
		for _, o := range observations {
			logged = append(logged, LoggedError{component, o.Count, o.First.UTC(), o.Last.UTC(), o.Text})
		}
	}
	add("archive", mark.Errors)
	add("driver", ofDriver)
	return t.print(logged, func(w io.Writer) {
		for _, e := range logged {
			row(w, fmt.Sprintf("%s: %s from %s to %s", e.Component, count(e.Count, "time"), clock(e.First), clock(e.Last)))
			for line := range strings.SplitSeq(strings.TrimSpace(e.Text), "\n") {
				row(w, "    "+strings.ReplaceAll(line, "\t", "  "))
			}
		}
		row(w, count(len(logged), "distinct error"))
	})
}
