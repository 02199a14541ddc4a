package clustertool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/routine"
)

// ModuleSnapshot is the consensus module's own state.
type ModuleSnapshot struct {
	RecordingID   int64          `json:"recordingId"`
	TermID        int64          `json:"leadershipTermId"`
	LogPosition   int64          `json:"logPosition"`
	AppVersion    string         `json:"appVersion"`
	TimeUnit      string         `json:"timeUnit"`
	NextSessionID int64          `json:"nextSessionId"`
	Sessions      []SavedSession `json:"sessions"`
	Timers        []SavedTimer   `json:"timers"`
	Outboxes      []SavedOutbox  `json:"pendingMessageTrackers"`
}

// SavedSession is a client's session.
type SavedSession struct {
	ID               int64  `json:"clusterSessionId"`
	OpenedAt         int64  `json:"openedLogPosition"`
	ResponseStreamID int32  `json:"responseStreamId"`
	ResponseChannel  string `json:"responseChannel"`
	// CloseReason is empty unless the session is about to be closed.
	CloseReason string `json:"closeReason,omitempty"`
}

// SavedTimer has its deadline in the snapshot's time unit.
type SavedTimer struct {
	ID       int64 `json:"correlationId"`
	Deadline int64 `json:"deadline"`
}

// SavedOutbox numbers one service's messages to the log.
type SavedOutbox struct {
	ServiceID int32 `json:"serviceId"`
	Next      int64 `json:"nextServiceSessionId"`
	Logged    int64 `json:"logServiceSessionId"`
	// Pending counts the messages that are not in the log yet.
	Pending int `json:"pendingMessages"`
}

// DescribeLatestModuleSnapshot prints the sessions, timers and pending messages of the latest snapshot.
func (t *Tool) DescribeLatestModuleSnapshot(ctx context.Context) error {
	entries, archive, err := t.stored()
	if err != nil {
		return err
	}
	set, found := entries.LatestSnapshots(0)
	if !found {
		return ErrNoSnapshot
	}
	s := &ModuleSnapshot{RecordingID: set.Module, Sessions: []SavedSession{}, Timers: []SavedTimer{}, Outboxes: []SavedOutbox{}}
	recording, err := archive.Recording(set.Module)
	if err == nil {
		err = recorded.Run(ctx, func(r *routine.Routine) error { return recording.ReadSnapshot(r, s.read) })
	}
	if err != nil {
		return fmt.Errorf("read the snapshot at log position %d: %w", set.LogPosition, err)
	}
	return t.Print(s, s.write)
}

// read takes a snapshot of any application version, which a member's own reader would not.
func (s *ModuleSnapshot) read(in *clusterenv.SnapshotReader) error {
	for {
		message, err := in.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("snapshot ended unexpectedly")
		} else if err != nil {
			return err
		}
		if ended, err := s.take(message); ended || err != nil {
			return err
		}
	}
}

func (s *ModuleSnapshot) take(message []byte) (ended bool, err error) {
	template, err := clusterenv.Template(message)
	if err != nil {
		return false, err
	}
	switch template {
	case clustermsg.SnapshotMarkerID:
		var m clustermsg.SnapshotMarker
		if _, err = m.Decode(message); err == nil && m.TypeID != clusterenv.ModuleSnapshot {
			err = fmt.Errorf("unexpected snapshot type: %d", m.TypeID)
		}
		s.TermID, s.LogPosition = m.LeadershipTermID, m.LogPosition
		s.AppVersion, s.TimeUnit = clusterenv.FormatVersion(m.AppVersion), clusterenv.Unit(m.TimeUnit).String()
		return m.Mark == clustermsg.SnapshotMarkEnd, err
	case clustermsg.ConsensusModuleID:
		var m clustermsg.ConsensusModule
		_, err = m.Decode(message)
		s.NextSessionID = m.NextSessionID
	case clustermsg.ClusterSessionID:
		var m clustermsg.ClusterSession
		_, err = m.Decode(message)
		saved := SavedSession{ID: m.ClusterSessionID, OpenedAt: m.OpenedLogPosition, ResponseStreamID: m.ResponseStreamID, ResponseChannel: string(m.ResponseChannel)}
		if m.CloseReason != clustermsg.CloseReasonNull {
			saved.CloseReason = m.CloseReason.String()
		}
		s.Sessions = append(s.Sessions, saved)
	case clustermsg.TimerID:
		var m clustermsg.Timer
		_, err = m.Decode(message)
		s.Timers = append(s.Timers, SavedTimer{m.CorrelationID, m.Deadline})
	case clustermsg.PendingMessageTrackerID:
		var m clustermsg.PendingMessageTracker
		_, err = m.Decode(message)
		s.Outboxes = append(s.Outboxes, SavedOutbox{ServiceID: m.ServiceID, Next: m.NextServiceSessionID, Logged: m.LogServiceSessionID})
	case clustermsg.SessionMessageHeaderID:
		// Snapshots from before there were trackers have only the first service's messages.
		if len(s.Outboxes) == 0 {
			s.Outboxes = append(s.Outboxes, SavedOutbox{})
		}
		s.Outboxes[len(s.Outboxes)-1].Pending++
	}
	return false, err
}

func (s *ModuleSnapshot) write(w io.Writer) {
	console.Row(w, fmt.Sprintf("Snapshot at log position %d in term %d, recording %d", s.LogPosition, s.TermID, s.RecordingID))
	console.Row(w, fmt.Sprintf("App version %s, time unit %s, next session id %d", s.AppVersion, s.TimeUnit, s.NextSessionID))
	console.Row(w)
	console.Row(w, "SESSION", "OPENED AT", "CLOSING", "STREAM", "RESPONSE CHANNEL")
	for _, saved := range s.Sessions {
		console.Row(w, saved.ID, saved.OpenedAt, cmp.Or(saved.CloseReason, "-"), saved.ResponseStreamID, saved.ResponseChannel)
	}
	console.Row(w)
	console.Row(w, "TIMER", "DEADLINE")
	for _, saved := range s.Timers {
		console.Row(w, saved.ID, saved.Deadline)
	}
	console.Row(w)
	console.Row(w, "SERVICE", "PENDING MESSAGES", "NEXT ID", "LAST LOGGED ID")
	for _, saved := range s.Outboxes {
		console.Row(w, saved.ServiceID, saved.Pending, saved.Next, saved.Logged)
	}
}
