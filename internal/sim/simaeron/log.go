package simaeron

import (
	"math"
	"slices"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// state is how far a publication or a received image is on its way to closing.
type state int

const (
	active state = iota
	draining
	lingering
)

// termLog stands for a log buffer: the frames that someone may still need, and the subscribers that read them.
// Bytes below end never change, so datagrams can share them.
type termLog struct {
	shape
	driver              *Driver
	id                  int64
	streamID, sessionID int32
	state               state

	data      []byte
	base, end int64
	eos       int64
	images    []*image

	// consumed is called when a subscriber has moved, reject when one refuses the stream.
	consumed, reject func()
	transports       func() int
}

func (l *termLog) startAt(position int64) {
	l.base, l.end, l.eos = position, position, math.MaxInt64
}

// frames returns whole frames of one term that start below limit: at most maxBytes, but at least one.
func (l *termLog) frames(from, limit int64, maxBytes int) []byte {
	limit = min(limit, l.end, frame.TermEnd(from, l.termLength))
	if from < l.base || from >= limit {
		return nil
	}
	rest, length := l.data[from-l.base:l.end-l.base], 0
	for from+int64(length) < limit {
		span := frame.Frame(rest[length:]).Span()
		if span < frame.HeaderLength || span > len(rest)-length || (length > 0 && length+span > maxBytes) {
			break
		}
		length += span
	}
	return rest[:length:length]
}

// extend adds length zero bytes and returns them. It doubles, where append would copy a moving window again and again.
func (l *termLog) extend(length int) []byte {
	at := len(l.data)
	if cap(l.data)-at < length {
		l.data = append(make([]byte, 0, 2*at+length+1024), l.data...)
	}
	l.data = l.data[:at+length]
	return l.data[at:]
}

// forget drops the bytes below position.
func (l *termLog) forget(position int64) {
	if position = min(position, l.end); position > l.base {
		l.data, l.base = l.data[position-l.base:], position
	}
}

// slowest is the lowest subscriber position, or ceiling if that is lower.
func (l *termLog) slowest(ceiling int64) int64 {
	for _, im := range l.images {
		ceiling = min(ceiling, im.position)
	}
	return ceiling
}

// fastest is the highest subscriber position, or floor if that is higher.
func (l *termLog) fastest(floor int64) int64 {
	for _, im := range l.images {
		floor = max(floor, im.position)
	}
	return floor
}

func (l *termLog) drained() bool { return l.slowest(l.end) == l.end }

// link holds the subscriber's place at once, though its client learns of the image a little later.
func (l *termLog) link(sub *subscription, position int64, identity string) {
	im := &image{log: l, sub: sub, position: position, info: stream.ImageInfo{
		SourceIdentity: identity, CorrelationID: l.id, JoinPosition: position,
		SessionID: l.sessionID, InitialTermID: l.initialTermID, TermLength: l.termLength, MTU: l.mtu,
	}}
	l.images, sub.linked = append(l.images, im), append(sub.linked, im)
	l.driver.log.Debug("image available", "stream", l.streamID, "session", l.sessionID,
		"position", position, "source", identity, "channel", sub.params.URI)
	sub.client.answer(func() {
		if sub.closed {
			im.close()
			return
		}
		sub.open = append(slices.Clip(sub.open), im)
	})
}

func (l *termLog) unlinkAll() {
	for _, im := range l.images {
		im.unlink()
		l.driver.log.Debug("image unavailable", "stream", l.streamID, "session", l.sessionID,
			"position", im.position, "channel", im.sub.params.URI)
		im.sub.client.answer(im.close)
	}
}

// image is one subscriber's stream.Image.
type image struct {
	log      *termLog
	sub      *subscription
	info     stream.ImageInfo
	position int64
	closed   bool
	finalEOS int64
}

func (im *image) unlink() {
	im.log.images, im.sub.linked = remove(im.log.images, im), remove(im.sub.linked, im)
}

func (im *image) close() {
	if !im.closed {
		im.closed, im.finalEOS = true, im.log.eos
		im.sub.open = remove(im.sub.open, stream.Image(im))
	}
}

func (im *image) Info() *stream.ImageInfo { return &im.info }
func (im *image) Position() int64         { return im.position }
func (im *image) IsClosed() bool          { return im.closed }
func (im *image) IsEndOfStream() bool     { return im.position >= im.EndOfStreamPosition() }

func (im *image) Read(limit int64, maxBytes int, consume func(block []byte) int) int {
	if im.closed || im.position >= im.log.end {
		return 0
	}
	block := im.log.frames(im.position, limit, maxBytes)
	if len(block) == 0 {
		return 0
	}
	read := consume(block)
	if read < 0 || read > len(block) || read%frame.Alignment != 0 {
		panic("simaeron: a reader consumed part of a frame, or more than its block")
	}
	if read > 0 && !im.closed {
		im.position += int64(read)
		im.log.consumed()
	}
	return read
}

func (im *image) EndOfStreamPosition() int64 {
	if im.closed {
		return im.finalEOS
	}
	return im.log.eos
}

func (im *image) ActiveTransportCount() int {
	if im.closed || im.log.transports == nil {
		return 0
	}
	return im.log.transports()
}

func (im *image) Reject(reason string) {
	if !im.closed {
		im.log.driver.log.Debug("image rejected", "stream", im.log.streamID, "session", im.log.sessionID, "reason", reason)
		im.log.driver.command(im.log.reject)
	}
}
