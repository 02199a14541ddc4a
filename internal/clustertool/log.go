package clustertool

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/safejson"
	"github.com/skein/skein/internal/stream"
)

const (
	logBatch = 1 << 20
	// excerptLength is how much of a message a line of text shows.
	excerptLength = 64
)

// LogEntry is one entry of the replicated log.
type LogEntry struct {
	// Position is where the entry ends, which is what a service is told.
	Position int64 `json:"position"`
	// Type is term, open, message, service-message, timer, close, action or unknown.
	Type   string `json:"type"`
	TermID int64  `json:"leadershipTermId"`
	// Timestamp is in the cluster's time unit.
	Timestamp int64  `json:"timestamp"`
	SessionID *int64 `json:"clusterSessionId,omitempty"`
	Detail    string `json:"detail,omitempty"`
	// Data is a message, or the whole of an unknown entry.
	Data []byte `json:"data,omitempty"`
}

// Log prints the entries that end at or after from: at most limit of them, or all when limit is zero.
func (t *Tool) Log(ctx context.Context, from, limit int64) error {
	entries, archive, err := t.stored()
	if err != nil || entries.RecordingID() == recordinglog.None {
		return err
	}
	log, err := archive.Recording(entries.RecordingID())
	if err != nil {
		return fmt.Errorf("find the log in %q: %w", t.ArchiveDir, err)
	}
	if from != 0 && !log.Holds(from) {
		return fmt.Errorf("position %d is not in the stored log, which runs from %d to %d", from, log.StartPosition, log.End)
	}
	out := bufio.NewWriter(t.Out)
	encoder := safejson.NewEncoder(out)
	var failure error
	shown := int64(0)
	err = walkLog(ctx, log, from, func(e LogEntry) bool {
		if t.JSON {
			failure = encoder.Encode(e)
		} else {
			e.write(out)
			_, failure = out.Write(nil) // A buffered writer keeps its first error.
		}
		shown++
		return failure == nil && shown != limit
	})
	return errors.Join(err, out.Flush())
}

func walkLog(ctx context.Context, log *recorded.Recording, from int64, visit func(LogEntry) bool) error {
	// No entry straddles two term buffers, so the start of one is a safe place to begin, wherever from lies.
	image := log.Image(max(log.StartPosition, (from-1)&^int64(log.TermLength-1)))
	defer image.Close()
	more := true
	reader := stream.NewReader(image, func(message []byte, r *stream.Reader) stream.Action {
		if r.Position() >= from {
			if more = visit(readEntry(message, r.Position())); !more {
				return stream.Break
			}
		}
		return stream.Continue
	})
	for more && !image.IsEndOfStream() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if reader.Poll(log.End, logBatch) == 0 {
			return errors.Join(fmt.Errorf("the log cannot be read beyond position %d", image.Position()), image.Err())
		}
	}
	return nil
}

func readEntry(message []byte, position int64) LogEntry {
	e, err := decodeEntry(message)
	if err != nil {
		e = LogEntry{Type: "unknown", TermID: clusterenv.None, Detail: err.Error(), Data: message}
	}
	e.Position = position
	return e
}

func decodeEntry(message []byte) (LogEntry, error) {
	template, err := clusterenv.Template(message)
	if err != nil {
		return LogEntry{}, err
	}
	switch template {
	case clustermsg.SessionMessageHeaderID:
		var m clustermsg.SessionMessageHeader
		length, err := m.Decode(message)
		if err != nil {
			return LogEntry{}, err
		}
		e := LogEntry{Type: "message", TermID: m.LeadershipTermID, Timestamp: m.Timestamp, SessionID: &m.ClusterSessionID, Data: message[length:]}
		if m.ClusterSessionID < 0 {
			e.Type = "service-message"
		}
		return e, nil
	case clustermsg.TimerEventID:
		var m clustermsg.TimerEvent
		_, err := m.Decode(message)
		return LogEntry{Type: "timer", TermID: m.LeadershipTermID, Timestamp: m.Timestamp, Detail: fmt.Sprint("id=", m.CorrelationID)}, err
	case clustermsg.SessionOpenEventID:
		var m clustermsg.SessionOpenEvent
		_, err := m.Decode(message)
		detail := fmt.Sprintf("channel=%s stream=%d", m.ResponseChannel, m.ResponseStreamID)
		return LogEntry{Type: "open", TermID: m.LeadershipTermID, Timestamp: m.Timestamp, SessionID: &m.ClusterSessionID, Detail: detail}, err
	case clustermsg.SessionCloseEventID:
		var m clustermsg.SessionCloseEvent
		_, err := m.Decode(message)
		return LogEntry{Type: "close", TermID: m.LeadershipTermID, Timestamp: m.Timestamp, SessionID: &m.ClusterSessionID, Detail: m.CloseReason.String()}, err
	case clustermsg.ClusterActionRequestID:
		var m clustermsg.ClusterActionRequest
		_, err := m.Decode(message)
		return LogEntry{Type: "action", TermID: m.LeadershipTermID, Timestamp: m.Timestamp, Detail: m.Action.String()}, err
	case clustermsg.NewLeadershipTermEventID:
		var m clustermsg.NewLeadershipTermEvent
		_, err := m.Decode(message)
		detail := fmt.Sprintf("leader=%d app-version=%s time-unit=%v", m.LeaderMemberID, clusterenv.FormatVersion(m.AppVersion), clusterenv.Unit(m.TimeUnit))
		return LogEntry{Type: "term", TermID: m.LeadershipTermID, Timestamp: m.Timestamp, Detail: detail}, err
	}
	return LogEntry{}, fmt.Errorf("template %d", template)
}

func (e LogEntry) write(w io.Writer) {
	line := fmt.Sprintf("%12d  %s  term %d  %s", e.Position, e.time().UTC().Format("2006-01-02T15:04:05.000Z"), e.TermID, e.Type)
	if e.SessionID != nil {
		line += fmt.Sprint(" session=", *e.SessionID)
	}
	if e.Detail != "" {
		line += " " + e.Detail
	}
	if e.Data != nil {
		line += fmt.Sprintf(" length=%d  %s", len(e.Data), e.Data[:min(len(e.Data), excerptLength)])
	}
	console.Row(w, line)
}

// time goes by the size of the timestamp, since the entry that names the unit may be purged. The three units
// do not overlap between the years 1973 and 2262.
func (e LogEntry) time() time.Time {
	switch {
	case e.Timestamp < 1e14:
		return time.UnixMilli(e.Timestamp)
	case e.Timestamp < 1e17:
		return time.UnixMicro(e.Timestamp)
	}
	return time.Unix(0, e.Timestamp)
}
