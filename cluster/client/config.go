package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterclient"
)

// Config describes a session. Endpoints alone is enough.
type Config struct {
	// Endpoints lists members' ingress endpoints, as in "0=host:9000,1=host:9100". One member that is up
	// is enough. Leave it empty when IngressChannel is IPC or multicast.
	Endpoints string
	// IngressChannel carries messages to the leader, whose endpoint is added to it. The default is aeron:udp.
	IngressChannel string
	// EgressChannel carries replies. The default is aeron:ipc with IPC ingress. A UDP channel without an
	// endpoint gets a free port on the address by which this host reaches the members.
	EgressChannel string
	// IngressStreamID and EgressStreamID default to 101 and 102.
	IngressStreamID, EgressStreamID int32
	// SharedIngress lets sessions on one driver share an ingress publication.
	SharedIngress bool

	// Reconnect opens a new session when one is lost, as in a restart of the cluster or of the driver in AeronDir.
	// Each loss is reported as a *SessionLostError, and nothing is sent again. Attempts go on, up to 5 s apart, until
	// Close, unless the cluster rejects the credentials or its service closed the session.
	Reconnect bool

	// Name is shown in the cluster's counters. It has at most 100 bytes.
	Name string
	// Credentials go to the cluster's authenticator with the connect request.
	Credentials []byte
	// OnChallenge answers the authenticator's challenges.
	OnChallenge func(challenge []byte) ([]byte, error)
	// OnOtherSchema receives egress messages that are not of the cluster protocol, as a consensus module
	// extension sends. It must not call a Client. The slice is valid during the call.
	OnOtherSchema func(message []byte)

	// ConnectTimeout bounds the search for a leader that opens the session. The default is 30 s.
	ConnectTimeout time.Duration
	// AttemptTimeout is how long one member has to answer before the next is tried. It doubles after
	// each of the first two requests that go unanswered. The default is 2 s.
	AttemptTimeout time.Duration
	// NewLeaderTimeout is how long a session outlives its leader. The default is twice the heartbeat
	// time-out that the leader advertises, which makes 20 s.
	NewLeaderTimeout time.Duration
	// KeepAliveInterval must be well below the cluster's session time-out. The default is 1 s.
	KeepAliveInterval time.Duration

	// Aeron is a client of a running driver, to use in place of a private driver. It is left open.
	Aeron *aeron.Client
	// AeronDir is the directory of a running driver, to use in place of a private driver.
	AeronDir string
	// Driver configures the private driver. It is always invoked by the session.
	Driver driver.Config
	// Logger gets the warnings of the driver and its client, and failed attempts to reconnect.
	// The default is slog.Default.
	Logger *slog.Logger

	polledByProxy bool
}

func (c *Config) embedsDriver() bool { return c.Aeron == nil && c.AeronDir == "" }

// protocol checks c and chooses the egress channel.
func (c *Config) protocol(ctx context.Context) (p clusterclient.Config, err error) {
	p = clusterclient.Config{
		Endpoints:         c.Endpoints,
		IngressChannel:    cmp.Or(c.IngressChannel, "aeron:udp"),
		IngressStreamID:   c.IngressStreamID,
		SharedIngress:     c.SharedIngress,
		Batched:           c.embedsDriver(),
		EgressChannel:     cmp.Or(c.EgressChannel, "aeron:udp"),
		EgressStreamID:    c.EgressStreamID,
		Name:              c.Name,
		Credentials:       c.Credentials,
		OnChallenge:       c.OnChallenge,
		OnOtherSchema:     c.OnOtherSchema,
		ConnectTimeout:    c.ConnectTimeout,
		AttemptTimeout:    c.AttemptTimeout,
		NewLeaderTimeout:  c.NewLeaderTimeout,
		KeepAliveInterval: c.KeepAliveInterval,
		PolledByProxy:     c.polledByProxy,
	}
	if err := p.Validate(); err != nil {
		return p, err
	}
	ingress, _ := channel.Parse(p.IngressChannel)
	egress, _ := channel.Parse(p.EgressChannel)
	switch {
	case c.Aeron != nil && c.AeronDir != "":
		return p, errors.New("both Aeron and AeronDir are set: choose one")
	case c.embedsDriver() && (ingress.IsIPC() || egress.IsIPC()):
		return p, errors.New("an IPC channel needs the member's own driver: set AeronDir or Aeron")
	case ingress.IsIPC():
		p.EgressChannel = cmp.Or(c.EgressChannel, "aeron:ipc")
	case !egress.IsIPC() && !egress.Has(channel.Endpoint):
		local, err := addressTowards(ctx, c.targets(ingress))
		if err != nil {
			return p, fmt.Errorf("cannot choose an address for replies, which EgressChannel can set: %w", err)
		}
		p.EgressChannel = egress.With(channel.Endpoint, netip.AddrPortFrom(local, 0).String()).String()
	}
	return p, nil
}

func (c *Config) targets(ingress channel.URI) []string {
	members, _ := clusterclient.ParseEndpoints(c.Endpoints)
	if len(members) == 0 {
		return []string{cmp.Or(ingress.Get(channel.Endpoint), ingress.Get(channel.Control))}
	}
	var endpoints []string
	for _, m := range members {
		endpoints = append(endpoints, m.Endpoint)
	}
	return endpoints
}

// addressTowards asks the kernel's routes for the local address that reaches the endpoints; nothing is sent.
// It takes loopback only when no endpoint needs more, since any member may become the leader.
func addressTowards(ctx context.Context, endpoints []string) (local netip.Addr, err error) {
	var dialer net.Dialer
	for _, endpoint := range endpoints {
		// The driver prefers a name's IPv4 address.
		for _, network := range []string{"udp4", "udp6"} {
			conn, dialErr := dialer.DialContext(ctx, network, endpoint)
			if dialErr != nil {
				err = cmp.Or(err, dialErr)
				continue
			}
			local = conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
			if _ = conn.Close(); !local.IsLoopback() {
				return local, nil
			}
			break
		}
	}
	if local.IsValid() {
		return local, nil
	}
	return local, err
}
