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
	// ErrLeaderChanged matches a *LeaderChangedError.
	ErrLeaderChanged = errors.New("leader changed")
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

// ClusterError is a refusal or a closure in the cluster's own words. Its Code is ERROR,
// AUTHENTICATION_REJECTED, CLOSED or UNAUTHORISED_ACCESS, and its Detail says more.
type ClusterError = clusterclient.ClusterError

// LeaderChangedError is the error that announces a new leader. The session goes on, but each earlier
// message that has had no reply may or may not have been applied, and its reply may never come.
type LeaderChangedError struct {
	LeaderID int
	TermID   int64
	// Sent counts the session's messages that were accepted before the change.
	Sent int64
}

func (c *LeaderChangedError) Error() string {
	return fmt.Sprintf("%v to member %d in term %d: the outcome of unanswered messages is unknown", ErrLeaderChanged, c.LeaderID, c.TermID)
}

// Unwrap returns ErrLeaderChanged.
func (c *LeaderChangedError) Unwrap() error { return ErrLeaderChanged }
