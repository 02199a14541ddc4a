package archiveclient

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skein/skein/internal/channel"
)

// Defaults, the same as Java's.
const (
	DefaultLocalChannel     = "aeron:ipc?term-length=64k"
	DefaultRequestStreamID  = 10
	DefaultResponseStreamID = 20
	DefaultEventsStreamID   = 30
	DefaultMessageTimeout   = 10 * time.Second
)

// ProtocolVersion is 1.12.0, packed one byte to a part.
const ProtocolVersion = 1<<16 | 12<<8

const (
	controlTermLength = "64k"
	maxNameLength     = 100
)

// Credentials proves a client's identity. Its methods are called while polling, so they must not block.
type Credentials interface {
	// Encoded goes out with the connect request.
	Encoded() []byte
	// OnChallenge answers a challenge, which is valid only during the call.
	OnChallenge(challenge []byte) []byte
}

// StaticCredentials sends the same bytes when connecting and in answer to any challenge.
type StaticCredentials []byte

// Encoded implements Credentials.
func (s StaticCredentials) Encoded() []byte { return s }

// OnChallenge implements Credentials.
func (s StaticCredentials) OnChallenge([]byte) []byte { return s }

// Config says how to reach an archive. The zero value reaches one on the same driver.
type Config struct {
	// RequestChannel is the archive's control channel. The default is IPC.
	RequestChannel  string
	RequestStreamID int32
	// ResponseChannel may have port 0, or control-mode=response. It is required unless requests go over IPC.
	ResponseChannel  string
	ResponseStreamID int32
	// MessageTimeout bounds connecting, and each wait for a reply.
	MessageTimeout time.Duration
	Credentials    Credentials
	// Name appears in the label of the archive's counter for this session.
	Name string
	// OnSignal is called while polling. It may make requests, but must not poll.
	OnSignal func(Signal)
	// OnError is called in the same way with errors that match no waiting call, such as the failure of a
	// replay that had started.
	OnError func(*Error)
}

// settle fills in defaults and returns the two control channels.
func (c *Config) settle() (request, response channel.URI, err error) {
	c.RequestChannel = cmp.Or(c.RequestChannel, DefaultLocalChannel)
	c.RequestStreamID = cmp.Or(c.RequestStreamID, DefaultRequestStreamID)
	c.ResponseStreamID = cmp.Or(c.ResponseStreamID, DefaultResponseStreamID)
	c.MessageTimeout = cmp.Or(c.MessageTimeout, DefaultMessageTimeout)
	if c.Credentials == nil {
		c.Credentials = StaticCredentials(nil)
	}
	if c.MessageTimeout < 0 {
		return request, response, fmt.Errorf("MessageTimeout=%v: must be positive", c.MessageTimeout)
	}
	if len(c.Name) > maxNameLength {
		return request, response, fmt.Errorf("the client's Name has %d bytes: at most %d are allowed", len(c.Name), maxNameLength)
	}
	if request, err = controlChannel(c.RequestChannel); err != nil {
		return request, response, fmt.Errorf("RequestChannel: %w", err)
	}
	if c.ResponseChannel == "" && !request.IsIPC() {
		return request, response, fmt.Errorf(
			"ResponseChannel is required with RequestChannel=%q: for instance aeron:udp?endpoint=THIS_HOST:0", c.RequestChannel)
	}
	c.ResponseChannel = cmp.Or(c.ResponseChannel, DefaultLocalChannel)
	if response, err = controlChannel(c.ResponseChannel); err != nil {
		return request, response, fmt.Errorf("ResponseChannel: %w", err)
	}
	return request, response, nil
}

// controlChannel keeps a control stream from taking the driver's default terms, which are megabytes long.
func controlChannel(text string) (channel.URI, error) {
	uri, err := channel.Parse(text)
	if err != nil {
		return uri, err
	}
	return uri.WithDefault(channel.TermLength, controlTermLength).WithDefault(channel.Sparse, "true"), nil
}

// IsResponseChannel reports whether uri has control-mode=response.
func IsResponseChannel(uri channel.URI) bool {
	return uri.Get(channel.ControlMode) == channel.ControlModeResponse
}
