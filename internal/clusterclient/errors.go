package clusterclient

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/stream"
)

var (
	// ErrNoLeader refuses a send while the session is connecting or between leaders.
	ErrNoLeader = fmt.Errorf("no leader is connected: %w", stream.ErrRetry)
	// ErrClosed matches every way in which a session can end.
	ErrClosed = errors.New("cluster session is closed")
	// ErrConnectTimeout says that no member opened a session in time.
	ErrConnectTimeout = errors.New("cluster connect timeout")
	// ErrLeaderTimeout says that the leader was lost and no other took over in time.
	ErrLeaderTimeout = errors.New("no new leader")
	// ErrTooLong refuses a message that the ingress channel cannot carry.
	ErrTooLong = errors.New("message is too long")
	// ErrClaimOpen refuses a send between a claim and its commit or abort.
	ErrClaimOpen = errors.New("a claim is still open")
)

// ClusterError is a refusal or a closure, in the cluster's words.
type ClusterError struct {
	// Code is ERROR, AUTHENTICATION_REJECTED, CLOSED or UNAUTHORISED_ACCESS.
	Code   string
	Detail string
}

func (e *ClusterError) Error() string {
	// The detail comes from the wire: escape whatever is not printable.
	quoted := fmt.Sprintf("%q", e.Detail)
	return e.Code + ": " + quoted[1:len(quoted)-1]
}
