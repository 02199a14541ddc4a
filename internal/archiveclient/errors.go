package archiveclient

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Ways in which a call fails without an answer from the archive.
var (
	// ErrNotConnected says that the archive never answered or has gone. The client is finished.
	ErrNotConnected = errors.New("archive is not connected")
	// ErrTimeout says that an answer did not come in time. The request may still take effect.
	ErrTimeout = errors.New("archive did not answer in time")
	// ErrCanceled is the result of a call that was cancelled.
	ErrCanceled = errors.New("archive call was cancelled")
	// ErrPending is the result of a call that is not done.
	ErrPending = errors.New("archive call is not done yet")
)

// ErrorCode is the archive's reason for a refusal. errors.Is(err, code) matches an *Error with that code.
type ErrorCode int32 //nolint:errname // It is the code of an Error.

// The codes of the control protocol.
//
//nolint:errname // They are codes first, and errors only so that errors.Is takes them.
const (
	CodeGeneric ErrorCode = iota
	CodeActiveListing
	CodeActiveRecording
	CodeActiveSubscription
	CodeUnknownSubscription
	CodeUnknownRecording
	CodeUnknownReplay
	CodeMaxReplays
	CodeMaxRecordings
	CodeInvalidExtension
	CodeAuthenticationRejected
	CodeStorageSpace
	CodeUnknownReplication
	CodeUnauthorisedAction
	CodeReplicationConnectionFailure
	CodeEmptyRecording
	CodeInvalidPosition
)

var codeNames = []string{
	"GENERIC", "ACTIVE_LISTING", "ACTIVE_RECORDING", "ACTIVE_SUBSCRIPTION", "UNKNOWN_SUBSCRIPTION",
	"UNKNOWN_RECORDING", "UNKNOWN_REPLAY", "MAX_REPLAYS", "MAX_RECORDINGS", "INVALID_EXTENSION",
	"AUTHENTICATION_REJECTED", "STORAGE_SPACE", "UNKNOWN_REPLICATION", "UNAUTHORISED_ACTION",
	"REPLICATION_CONNECTION_FAILURE", "EMPTY_RECORDING", "INVALID_POSITION",
}

// Error is the code's name in the protocol.
func (c ErrorCode) Error() string { return nameOf(codeNames, int32(c)) }

func nameOf(names []string, value int32) string {
	if value < 0 || int(value) >= len(names) {
		return fmt.Sprintf("UNKNOWN(%d)", value)
	}
	return names[value]
}

// Error is a failure that the archive reported.
type Error struct {
	Code ErrorCode
	// Message is the archive's own text, unescaped.
	Message string
	// CorrelationID is that of the request which failed, or the id of a replication.
	CorrelationID int64
}

// Error escapes control characters in the archive's text.
func (e *Error) Error() string {
	message := e.Message
	if strings.ContainsFunc(message, func(r rune) bool { return r < ' ' || r > '~' }) {
		message = strconv.QuoteToASCII(message)
	}
	return fmt.Sprintf("archive error %v: %s", e.Code, message)
}

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }
