package archiveclient

import (
	"fmt"
	"slices"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/sbe"
)

// onReply handles a message of the open session. Pings and unknown templates need no handling.
func (c *Client) onReply(header sbe.Header, msg []byte) {
	var err error
	switch header.TemplateID {
	case archivemsg.ControlResponseID:
		var m archivemsg.ControlResponse
		if _, err = m.Decode(msg); err == nil && m.ControlSessionID == c.sessionID {
			c.onResponse(&m)
		}
	case archivemsg.RecordingDescriptorID:
		var m archivemsg.RecordingDescriptor
		if _, err = m.Decode(msg); err == nil && m.ControlSessionID == c.sessionID {
			c.onEntry(m.CorrelationID, func(call *Call) { call.recordings = append(call.recordings, recordingOf(&m)) })
		}
	case archivemsg.RecordingSubscriptionDescriptorID:
		var m archivemsg.RecordingSubscriptionDescriptor
		if _, err = m.Decode(msg); err == nil && m.ControlSessionID == c.sessionID {
			c.onEntry(m.CorrelationID, func(call *Call) {
				call.subscriptions = append(call.subscriptions, RecordingSubscription{m.SubscriptionID, m.StreamID, string(m.StrippedChannel)})
			})
		}
	case archivemsg.RecordingSignalEventID:
		var m archivemsg.RecordingSignalEvent
		if _, err = m.Decode(msg); err == nil && m.ControlSessionID == c.sessionID && c.cfg.OnSignal != nil {
			c.cfg.OnSignal(Signal{SignalKind(m.Signal), m.CorrelationID, m.RecordingID, m.SubscriptionID, m.Position})
		}
	}
	if err != nil {
		c.end(fmt.Errorf("%w: malformed reply: %w", ErrNotConnected, err))
	}
}

func (c *Client) waitingIndex(correlationID int64) int {
	return slices.IndexFunc(c.waiting, func(call *Call) bool { return call.correlationID == correlationID })
}

// answered takes a call off the waiting list. Answers mostly come in order, so this seldom moves any.
func (c *Client) answered(i int) {
	copy(c.waiting[1:], c.waiting[:i])
	c.waiting[0] = nil
	c.waiting, c.lastAnswer = c.waiting[1:], c.now
}

func (c *Client) onResponse(m *archivemsg.ControlResponse) {
	i := c.waitingIndex(m.CorrelationID)
	if i < 0 {
		if m.Code == archivemsg.ControlResponseCodeError && c.cfg.OnError != nil {
			c.cfg.OnError(errorOf(m))
		}
		return
	}
	call := c.waiting[i]
	c.answered(i)
	switch {
	case call.kind == listing && m.Code != archivemsg.ControlResponseCodeError:
		call.succeed(call.listed())
	case call.kind != lookup && m.Code == archivemsg.ControlResponseCodeOK:
		call.succeed(m.RelevantID)
		if call.undo != nil {
			call.undo(m.RelevantID)
		}
	default:
		call.fail(errorOf(m))
	}
}

func (c *Client) onEntry(correlationID int64, add func(*Call)) {
	i := c.waitingIndex(correlationID)
	if i < 0 || c.waiting[i].wanted == 0 {
		return
	}
	call := c.waiting[i]
	add(call)
	call.deadline, c.lastAnswer = c.now.Add(c.cfg.MessageTimeout), c.now
	if call.listed() == call.wanted {
		c.answered(i)
		call.succeed(call.wanted)
	}
}

func errorOf(m *archivemsg.ControlResponse) *Error {
	e := &Error{Code: ErrorCode(m.RelevantID), Message: string(m.ErrorMessage), CorrelationID: m.CorrelationID}
	switch m.Code {
	case archivemsg.ControlResponseCodeError:
	case archivemsg.ControlResponseCodeRecordingUnknown:
		e.Code, e.Message = CodeUnknownRecording, fmt.Sprintf("unknown recording id: %d", m.RelevantID)
	default:
		e.Code, e.Message = CodeGeneric, fmt.Sprintf("unexpected response code %v", m.Code)
	}
	return e
}
