package archiveserver

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/codec/archivemsg"
)

const maxErrorLength = 2 << 10

// refusedError is a failure with a code of the control protocol.
type refusedError struct {
	code    archiveclient.ErrorCode
	message string
}

func (e *refusedError) Error() string { return e.message }

func refusal(code archiveclient.ErrorCode, format string, args ...any) error {
	return &refusedError{code, fmt.Sprintf(format, args...)}
}

func codeOf(err error) archiveclient.ErrorCode {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		return refused.code
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return archiveclient.CodeStorageSpace
	}
	return archiveclient.CodeGeneric
}

// request is where answers go. What it set in motion outlives its session, whose answers are then dropped.
type request struct {
	*session
	correlationID int64
}

func (r request) respond(code archivemsg.ControlResponseCode, relevantID int64, text string) {
	r.send(&archivemsg.ControlResponse{
		ControlSessionID: r.id, CorrelationID: r.correlationID, RelevantID: relevantID, Code: code,
		Version: archiveclient.ProtocolVersion, ErrorMessage: []byte(text[:min(len(text), maxErrorLength)]),
	})
}

func (r request) ok(result int64) { r.respond(archivemsg.ControlResponseCodeOK, result, "") }

// refuse answers a request that was at fault itself.
func (r request) refuse(err error) {
	r.respond(archivemsg.ControlResponseCodeError, int64(codeOf(err)), err.Error())
}

// fail also keeps the error for the archive's operator.
func (r request) fail(err error) {
	r.server.errors.Record(r.server.now, err)
	r.refuse(err)
}

// answer is ok or fail.
func (r request) answer(result int64, err error) {
	if err != nil {
		r.fail(err)
	} else {
		r.ok(result)
	}
}

func (r request) signal(signal archivemsg.RecordingSignal, recordingID, subscriptionID, position int64) {
	r.send(&archivemsg.RecordingSignalEvent{
		ControlSessionID: r.id, CorrelationID: r.correlationID, RecordingID: recordingID,
		SubscriptionID: subscriptionID, Position: position, Signal: signal,
	})
}
