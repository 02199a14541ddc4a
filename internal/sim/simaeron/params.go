package simaeron

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/frame"
)

// shape is what a set-up tells a receiver about a stream.
type shape struct {
	initialTermID, termLength int32
	mtu                       int
}

// params is a channel with its parameters checked, and the driver's defaults filled in.
type params struct {
	channel.URI
	shape
	channelTag, entityTag string

	sessionID  int32
	hasSession bool
	start      int64
	window     int64
	linger     time.Duration

	manual, eos, spiesConnect, rejoin bool
}

func (d *Driver) parse(text string) (*params, error) {
	uri, err := channel.Parse(text)
	if err != nil {
		return nil, err
	}
	p := &params{URI: uri, manual: uri.Get(channel.ControlMode) == channel.ControlModeManual}
	if mode := uri.Get(channel.ControlMode); mode != "" && !p.manual {
		return nil, notSimulated("control-mode=" + mode)
	}
	p.channelTag, p.entityTag, _ = strings.Cut(uri.Get(channel.Tags), ",")
	p.eos, p.rejoin = uri.Get(channel.EOS) != "false", uri.Get(channel.Rejoin) != "false"
	p.spiesConnect = uri.Get(channel.SpiesSimulateConnect) == "true"
	if err := errors.Join(p.parseShape(&d.cfg), p.parseSession(d.sources), p.parseLinger(d.cfg.Linger)); err != nil {
		return nil, fmt.Errorf("channel %s: %w", text, err)
	}
	return p, nil
}

func (p *params) sizeOr(key string, fallback, low, high int64) (int64, error) {
	if !p.Has(key) {
		return fallback, nil
	}
	size, err := p.Size(key)
	if err == nil && (size < low || size > high) {
		err = fmt.Errorf("%s=%d is not from %d to %d", key, size, low, high)
	}
	return size, err
}

func (p *params) parseShape(cfg *Config) error {
	defaultTerm := cfg.TermLength
	if p.IsIPC() {
		defaultTerm = cfg.IPCTermLength
	}
	termLength, termErr := p.sizeOr(channel.TermLength, int64(defaultTerm), 64<<10, 1<<30)
	mtu, mtuErr := p.sizeOr(channel.MTU, int64(cfg.MTU), 2*frame.HeaderLength, 65504)
	window, windowErr := p.sizeOr(channel.ReceiverWindow, int64(cfg.ReceiverWindow), 1, math.MaxInt32)
	initialTermID, initialErr := p.Int(channel.InitialTermID)
	termID, idErr := p.Int(channel.TermID)
	offset, offsetErr := p.sizeOr(channel.TermOffset, 0, 0, termLength)
	p.shape, p.window = shape{int32(initialTermID), int32(termLength), int(mtu)}, window
	switch err := errors.Join(termErr, mtuErr, windowErr, initialErr, idErr, offsetErr); {
	case err != nil:
		return err
	case termLength&(termLength-1) != 0:
		return fmt.Errorf("term-length=%d is not a power of two", termLength)
	case mtu%frame.Alignment != 0 || offset%frame.Alignment != 0:
		return errors.New("mtu and term-offset must be multiples of 32")
	case p.Has(channel.InitialTermID) != p.Has(channel.TermID) || p.Has(channel.TermID) != p.Has(channel.TermOffset):
		return errors.New("init-term-id, term-id and term-offset must be used as a complete set")
	case int32(termID)-p.initialTermID < 0:
		return errors.New("term-id comes before init-term-id")
	}
	p.start = frame.Position(int32(termID), int32(offset), p.initialTermID, p.termLength)
	return nil
}

func (p *params) parseSession(sources []*source) error {
	text := p.Get(channel.SessionID)
	if p.hasSession = text != ""; !p.hasSession {
		return nil
	}
	if tag, tagged := strings.CutPrefix(text, "tag:"); tagged {
		s := find(sources, func(s *source) bool { return s.params.entityTag == tag })
		if s == nil {
			return fmt.Errorf("session-id=%s names no publication", text)
		}
		p.sessionID = s.sessionID
		return nil
	}
	id, err := strconv.ParseInt(text, 10, 32)
	p.sessionID = int32(id)
	return err
}

func (p *params) parseLinger(fallback time.Duration) (err error) {
	text := p.Get(channel.Linger)
	switch {
	case text == "":
		p.linger = fallback
	case strings.HasSuffix(text, "s"):
		p.linger, err = time.ParseDuration(text)
	default:
		p.linger, err = time.ParseDuration(text + "ns")
	}
	return err
}

func (p *params) wants(sessionID int32) bool { return !p.hasSession || p.sessionID == sessionID }

// address is the same for channels that share a socket. It is empty where each channel gets its own.
func (p *params) address() string {
	endpoint, control := p.Get(channel.Endpoint), p.Get(channel.Control)
	if endpoint+control == "" || strings.HasSuffix(endpoint, ":0") || strings.HasSuffix(control, ":0") {
		return ""
	}
	return control + "/" + p.Get(channel.Interface) + "/" + endpoint
}

func (p *params) sameTag(other *params) bool {
	return p.channelTag != "" && p.channelTag == other.channelTag
}

func (p *params) sameAddress(other *params) bool {
	return p.address() != "" && p.address() == other.address()
}

// sharesSocket matches by tag, or else by address unless the tags differ.
func (p *params) sharesSocket(other *params) bool {
	return p.sameTag(other) || (p.sameAddress(other) && (p.channelTag == "" || other.channelTag == ""))
}
