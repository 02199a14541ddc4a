package client

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/stream"
)

var (
	// ErrRetry matches a Session's refusal to send for now: under back pressure, or with no leader. Poll, then try again.
	ErrRetry = stream.ErrRetry
	// ErrNoLeader is the ErrRetry of a session that is connecting or between leaders.
	ErrNoLeader = clusterclient.ErrNoLeader
	// ErrOutcomeUnknown says that unanswered messages are in doubt. Unless it comes from Close, the client goes on.
	ErrOutcomeUnknown = errors.New("the outcome of unanswered messages is unknown")
	// ErrLeaderChanged matches a *LeaderChangedError.
	ErrLeaderChanged = errors.New("leader changed")
	// ErrSessionLost matches a *SessionLostError.
	ErrSessionLost = errors.New("cluster session was lost")
	// ErrTooLong refuses a message that the ingress channel cannot carry. The session goes on.
	ErrTooLong = clusterclient.ErrTooLong
	// ErrClaimOpen refuses a send between a claim and its commit or abort.
	ErrClaimOpen = clusterclient.ErrClaimOpen

	// ErrClosed matches every way in which a session can end, or fail to start. The error also wraps the cause.
	ErrClosed = clusterclient.ErrClosed
	// ErrConnectTimeout is the cause when no member opened a session within Config.ConnectTimeout.
	ErrConnectTimeout = clusterclient.ErrConnectTimeout
	// ErrLeaderTimeout is the cause when the leader was lost and no other took over within Config.NewLeaderTimeout.
	ErrLeaderTimeout = clusterclient.ErrLeaderTimeout
)

var errUnconfirmed = fmt.Errorf("no leader confirmed that it had taken every message: %w", ErrOutcomeUnknown)

// ClusterError is a refusal or a closure in the cluster's own words. Its Code is ERROR,
// AUTHENTICATION_REJECTED, CLOSED or UNAUTHORISED_ACCESS, and its Detail says more.
type ClusterError = clusterclient.ClusterError

// LeaderChangedError is the error that announces a new leader, unless the last one handed over. The session goes on,
// but each earlier message that has had no reply may or may not have been applied, and its reply may never come.
type LeaderChangedError struct {
	// LeaderID is the new leader.
	LeaderID int
	// TermID is its term.
	TermID int64
	// Sent is the number of the last message accepted before the change.
	Sent int64
}

// Error names the new leader.
func (c *LeaderChangedError) Error() string {
	return fmt.Sprintf("%v to member %d in term %d: %v", ErrLeaderChanged, c.LeaderID, c.TermID, ErrOutcomeUnknown)
}

// Unwrap returns ErrLeaderChanged and ErrOutcomeUnknown.
func (c *LeaderChangedError) Unwrap() []error { return []error{ErrLeaderChanged, ErrOutcomeUnknown} }

// SessionLostError takes the place of ErrClosed under Config.Reconnect. A new session will follow. Each earlier
// message that has had no reply will never get one, and may or may not be applied, even after later messages.
type SessionLostError struct {
	// SessionID is that of the lost session.
	SessionID int64
	// Sent is the number of the last message accepted before the loss.
	Sent int64
	// Cause is why it ended.
	Cause error
}

// Error gives the cause of the loss.
func (l *SessionLostError) Error() string {
	return fmt.Sprintf("%v (%v): %v", ErrSessionLost, l.Cause, ErrOutcomeUnknown)
}

// Unwrap returns ErrSessionLost, ErrOutcomeUnknown and the cause.
func (l *SessionLostError) Unwrap() []error {
	return []error{ErrSessionLost, ErrOutcomeUnknown, l.Cause}
}
