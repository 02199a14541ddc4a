package clusterclient

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/stream"
)

// Defaults of Config.
const (
	DefaultIngressStreamID   = 101
	DefaultEgressStreamID    = 102
	DefaultConnectTimeout    = 30 * time.Second
	DefaultAttemptTimeout    = 2 * time.Second
	DefaultKeepAliveInterval = time.Second
)

// maxNameLength is Java's limit; the name ends up in a counter's label.
const maxNameLength = 100

const maxEndpointsLength = 16 << 10

// Config describes one session. Zero values take the defaults.
type Config struct {
	// Endpoints lists members as "0=host:port,1=host:port". Without it, IngressChannel is used as it stands.
	Endpoints       string
	IngressChannel  string
	IngressStreamID int32
	SharedIngress   bool
	// Batched gathers the messages of an exclusive ingress until the next Poll or Flush.
	Batched bool
	// EgressChannel is required. A port of 0 is resolved before the cluster sees it.
	EgressChannel  string
	EgressStreamID int32

	Name        string
	Credentials []byte
	OnChallenge func(challenge []byte) ([]byte, error)

	// ConnectTimeout bounds all attempts to connect, and AttemptTimeout each one.
	ConnectTimeout, AttemptTimeout time.Duration
	// NewLeaderTimeout defaults to twice the heartbeat time-out that the leader advertises.
	NewLeaderTimeout  time.Duration
	KeepAliveInterval time.Duration
	// PolledByProxy says that a Poll does not show the application to be alive, so each keep-alive needs a NoteUse.
	PolledByProxy bool

	// The callbacks run inside Poll, and may send. Their slices are valid during the call.
	OnMessage       func(payload []byte, timestamp int64) stream.Action
	OnNewLeader     func(LeaderChange)
	OnAdminResponse func(correlationID int64, err error)
	// OnOtherSchema receives whole messages that are not of the cluster's schema.
	OnOtherSchema func(message []byte)
}

// Member is an entry of an endpoint list.
type Member struct {
	ID       int32
	Endpoint string
}

// ParseEndpoints reads a list such as "0=host:port,1=host:port".
func ParseEndpoints(list string) ([]Member, error) {
	// Lists also come from the wire.
	if len(list) > maxEndpointsLength {
		return nil, fmt.Errorf("endpoints %.100q...: the list has %d bytes, but at most %d are allowed", list, len(list), maxEndpointsLength)
	}
	var members []Member
	for entry := range strings.SplitSeq(strings.TrimSuffix(list, ","), ",") {
		idText, endpoint, _ := strings.Cut(strings.TrimSpace(entry), "=")
		id, err := strconv.ParseUint(idText, 10, 31)
		if err != nil || !isEndpoint(endpoint) {
			return nil, fmt.Errorf("endpoints %q: entry %q must be ID=HOST:PORT, with a port from 1 to 65535", list, entry)
		}
		if slices.ContainsFunc(members, func(m Member) bool { return m.ID == int32(id) }) {
			return nil, fmt.Errorf("endpoints %q: member %d is listed twice", list, id)
		}
		members = append(members, Member{int32(id), endpoint})
	}
	return members, nil
}

func isEndpoint(text string) bool {
	host, portText, err := net.SplitHostPort(text)
	if err != nil || host == "" {
		return false
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	return err == nil && port != 0
}

// settings is a checked Config.
type settings struct {
	Config
	members               []Member
	ingressURI, egressURI channel.URI
}

// Validate reports what New would refuse.
func (c *Config) Validate() error {
	_, err := c.settle()
	return err
}

func (c *Config) settle() (s settings, err error) {
	s.Config = *c
	s.IngressStreamID = cmp.Or(c.IngressStreamID, DefaultIngressStreamID)
	s.EgressStreamID = cmp.Or(c.EgressStreamID, DefaultEgressStreamID)
	s.ConnectTimeout = cmp.Or(c.ConnectTimeout, DefaultConnectTimeout)
	s.AttemptTimeout = cmp.Or(c.AttemptTimeout, DefaultAttemptTimeout)
	s.KeepAliveInterval = cmp.Or(c.KeepAliveInterval, DefaultKeepAliveInterval)
	err = errors.Join(
		s.settleIngress(),
		s.settleEgress(),
		checkName(c.Name),
		checkDuration("ConnectTimeout", c.ConnectTimeout),
		checkDuration("AttemptTimeout", c.AttemptTimeout),
		checkDuration("NewLeaderTimeout", c.NewLeaderTimeout),
		checkDuration("KeepAliveInterval", c.KeepAliveInterval))
	return s, err
}

func (s *settings) settleIngress() (err error) {
	if s.ingressURI, err = parseChannel("IngressChannel", cmp.Or(s.IngressChannel, "aeron:udp")); err != nil {
		return err
	}
	switch uri := s.ingressURI; {
	case s.Endpoints != "" && uri.IsIPC():
		return fmt.Errorf("setting Endpoints is %q: it must be empty when IngressChannel is IPC", s.Endpoints)
	case s.Endpoints != "":
		s.members, err = ParseEndpoints(s.Endpoints)
	case !uri.IsIPC() && !uri.Has(channel.Endpoint) && !uri.Has(channel.Control):
		return errors.New(`no cluster address: set Endpoints to "0=host:port,...", or IngressChannel to an IPC or multicast channel`)
	}
	return err
}

func (s *settings) settleEgress() (err error) {
	if s.egressURI, err = parseChannel("EgressChannel", s.EgressChannel); err != nil || s.egressURI.IsIPC() {
		return err
	}
	if s.egressURI.Get(channel.Reliable) == "false" {
		return fmt.Errorf("setting EgressChannel is %q: it must be reliable, or replies could be skipped", s.EgressChannel)
	}
	// An image that came back after timing out would resume beyond what was lost.
	s.egressURI = s.egressURI.With(channel.Rejoin, "false")
	return nil
}

func parseChannel(name, text string) (channel.URI, error) {
	uri, err := channel.Parse(text)
	if err != nil {
		return uri, fmt.Errorf("%s: %w", name, err)
	}
	if uri.Get(channel.ControlMode) == channel.ControlModeResponse {
		return uri, fmt.Errorf("setting %s is %q: the cluster protocol has no response channels", name, text)
	}
	return uri, nil
}

func checkName(name string) error {
	if len(name) > maxNameLength {
		return fmt.Errorf("setting Name is %d bytes long: at most %d are allowed", len(name), maxNameLength)
	}
	return nil
}

func checkDuration(name string, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("setting %s is %v: it must be positive, or zero for the default", name, d)
	}
	return nil
}
