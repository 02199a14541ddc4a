package aeron

import (
	"errors"
	"fmt"
	"strings"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/stream"
)

// Results of a write. Test them with errors.Is.
var (
	// ErrRetry matches both ErrBackPressured and ErrAdminAction.
	ErrRetry = stream.ErrRetry
	// ErrBackPressured says that a subscriber or the network is a whole window behind.
	ErrBackPressured = stream.ErrBackPressured
	// ErrAdminAction says that the write only finished a term. The next one should succeed.
	ErrAdminAction = stream.ErrAdminAction
	// ErrNotConnected says that the publication has no subscriber.
	ErrNotConnected = stream.ErrNotConnected
	// ErrClosed says that the publication, or its client, is closed.
	ErrClosed = stream.ErrClosed
	// ErrClaimLost says that a claim was already finished, or was held so long that the driver padded it.
	ErrClaimLost = errors.New("claim is no longer open")
)

// Ways in which a client or a request fails.
var (
	// ErrClientClosed matches every way in which a client can end.
	ErrClientClosed = stream.ErrClientClosed
	// ErrDriverTimeout says that the driver is not running, has stopped, or did not answer in time.
	ErrDriverTimeout = errors.New("no response from the media driver")
	// ErrClientTimeout says that this process stood still for longer than the driver's client liveness time-out.
	ErrClientTimeout = errors.New("client timed out")
	// ErrTemporarilyUnavailable matches a refused add that may succeed later, as when an endpoint is still closing.
	// The blocking adds of publications and subscriptions try again by themselves.
	ErrTemporarilyUnavailable = stream.ErrTemporarilyUnavailable
	// ErrInvalidChannel matches a channel that this package or the driver refused.
	ErrInvalidChannel = channel.ErrInvalid
	// ErrInvalidArgument matches a length, block or setting that is out of range.
	ErrInvalidArgument = errors.New("invalid argument")
	// ErrSubscriptionClosed is the result of a request on a closed subscription.
	ErrSubscriptionClosed = errors.New("subscription is closed")
	// ErrCanceled is the result of a Pending after Cancel.
	ErrCanceled = errors.New("request was canceled")
	// ErrCorruptFrame says that an image was closed because it held a frame of impossible length.
	ErrCorruptFrame = errors.New("corrupt frame")
)

// MaxPositionError says that a publication has used all of its terms.
type MaxPositionError = stream.MaxPositionError

// ErrorCode is Aeron's number for a kind of error.
type ErrorCode int

// Codes from the driver.
const (
	CodeInvalidChannel         ErrorCode = 1
	CodeUnknownSubscription    ErrorCode = 2
	CodeUnknownPublication     ErrorCode = 3
	CodeChannelEndpoint        ErrorCode = 4
	CodeUnknownCounter         ErrorCode = 5
	CodeUnknownCommand         ErrorCode = 6
	CodeMalformedCommand       ErrorCode = 7
	CodeNotSupported           ErrorCode = 8
	CodeUnknownHost            ErrorCode = 9
	CodeTemporarilyUnavailable ErrorCode = 10
	CodeGeneric                ErrorCode = 11
	CodeStorageSpace           ErrorCode = 12
	CodeImageRejected          ErrorCode = 13
	CodePublicationRevoked     ErrorCode = 14
)

// Codes from the C client.
const (
	CodeDriverTimeout  ErrorCode = 1000
	CodeClientTimeout  ErrorCode = 1001
	CodeServiceTimeout ErrorCode = 1002
)

var sentinels = map[ErrorCode]error{
	CodeInvalidChannel:         ErrInvalidChannel,
	CodeTemporarilyUnavailable: ErrTemporarilyUnavailable,
	CodeDriverTimeout:          ErrDriverTimeout,
	CodeClientTimeout:          ErrClientTimeout,
	CodeServiceTimeout:         ErrClientTimeout,
}

// Error is a failure reported by the driver or the C client.
type Error struct {
	// Code says what kind of failure it is.
	Code ErrorCode
	// Message is the C library's text, on one line.
	Message string
}

// newError puts the C library's trace of one line per function on a single line.
func newError(code ErrorCode, message string) *Error {
	return &Error{Code: code, Message: strings.Join(strings.Fields(message), " ")}
}

// Error gives the code and the message.
func (e *Error) Error() string { return fmt.Sprintf("aeron error %d: %s", e.Code, e.Message) }

// Unwrap is this package's sentinel for the code, if it has one.
func (e *Error) Unwrap() error { return sentinels[e.Code] }

// RejectionError says that a subscriber rejected a publication's image.
type RejectionError struct {
	// RegistrationID is that of the first publication on the log.
	RegistrationID int64
	// Code is the one that the subscriber's driver sent.
	Code ErrorCode
	// Reason is the subscriber's own text.
	Reason string
}

// Error quotes the subscriber's reason.
func (e *RejectionError) Error() string {
	return fmt.Sprintf("publication %d was rejected by a subscriber: %q", e.RegistrationID, e.Reason)
}

func checkLength(what string, length, most int) error {
	if uint(length) <= uint(most) {
		return nil
	}
	return lengthError(what, length, most)
}

func lengthError(what string, length, most int) error {
	return fmt.Errorf("%w: %s is %d bytes long, allowed are 0 to %d", ErrInvalidArgument, what, length, most)
}
