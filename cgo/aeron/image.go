package aeron

// #include "glue.h"
import "C"

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// NoLimit is the limit position that lets a poll go as far as the image has data.
const NoLimit = stream.NoLimit

// maxReasonLength is below the protocol's 1023, because a longer reason overruns a stack buffer in the C driver.
const maxReasonLength = 1000

// ImageInfo holds the facts that are fixed for an image's life: SourceIdentity, CorrelationID, JoinPosition,
// SessionID, InitialTermID, TermLength and MTU.
type ImageInfo = stream.ImageInfo

// Image is one subscription's view of one publication. One goroutine at a time may poll it; its other
// methods are safe for concurrent use. It stays safe to use after it has closed.
type Image struct {
	// state is the position, with flags in the low bits that frame alignment leaves free. The image holds
	// its log until it is both closed and not being read.
	state atomic.Int64
	log   logBuffer
	// reported tells the driver the position. It is never read back, as the driver reuses it after the end.
	reported counterSlot
	info     ImageInfo
	sub      *Subscription

	// These are set before imageClosed.
	finalEnd int64
	revoked  bool

	messages *assembler
	fetched  byte
}

const (
	imageBusy   = 1
	imageClosed = 2
	imageFlags  = frame.Alignment - 1
)

func newImage(sub *Subscription, native *C.aeron_image_t, log logBuffer) *Image {
	log.region.hold()
	slot := sub.client.counters.slot(int32(native.subscriber_position_id))
	image := &Image{
		log:      log,
		reported: slot,
		sub:      sub,
		info: ImageInfo{
			SourceIdentity: C.GoString(native.source_identity),
			CorrelationID:  int64(native.key.correlation_id),
			JoinPosition:   int64(native.join_position) &^ imageFlags,
			SessionID:      int32(native.session_id),
			InitialTermID:  log.initialTermID,
			TermLength:     log.termLength,
			MTU:            log.mtu,
		},
	}
	image.state.Store(image.info.JoinPosition)
	return image
}

// Info is read-only.
func (im *Image) Info() *ImageInfo { return &im.info }

// Subscription is the one that the image belongs to.
func (im *Image) Subscription() *Subscription { return im.sub }

// Position is how far the image has been consumed. It keeps its last value once the image has closed.
func (im *Image) Position() int64 { return im.state.Load() &^ imageFlags }

// IsClosed reports that the image will give no more data.
func (im *Image) IsClosed() bool { return im.state.Load()&imageClosed != 0 }

// IsEndOfStream reports that the publisher has closed and the position has reached its last byte.
func (im *Image) IsEndOfStream() bool { return im.Position() >= im.EndOfStreamPosition() }

// EndOfStreamPosition is math.MaxInt64 until the publisher is known to have closed.
func (im *Image) EndOfStreamPosition() int64 {
	if end := word(&im.log.meta.end_of_stream_position).Load(); !im.IsClosed() {
		return end
	}
	return im.finalEnd
}

// IsRevoked reports that the publisher closed with Revoke.
func (im *Image) IsRevoked() bool {
	if revoked := im.log.meta.is_publication_revoked != 0; !im.IsClosed() {
		return revoked
	}
	return im.revoked
}

// ActiveTransportCount is how many of a UDP subscription's destinations have lately carried this image.
func (im *Image) ActiveTransportCount() int {
	if count := halfWord(&im.log.meta.active_transport_count).Load(); !im.IsClosed() {
		return int(count)
	}
	return 0
}

// Reject asks the driver to close the image, for all its local subscribers, and to tell the publisher why.
// The reason is cut to 1000 bytes. A UDP image closes only after the driver's image liveness time-out, and
// once what it already holds has been read.
func (im *Image) Reject(reason string) {
	if !im.IsClosed() {
		im.reject(reason)
	}
}

func (im *Image) reject(reason string) {
	reason = strings.ReplaceAll(reason[:min(len(reason), maxReasonLength)], "\x00", " ")
	id, position := C.int64_t(im.info.CorrelationID), C.int64_t(im.Position())
	im.sub.client.submit(func(k *conductor) {
		k.report(errorOf(C.skein_reject_image(k.native, id, position, cString(reason))))
	})
}

// Read is the block poll, on which all other polls are built. It shows consume the frames that start at the
// position and below limit, and moves the position by the bytes that consume returns, which is also its
// result and should end on a frame. The block holds whole frames of one term, padding included: at most
// maxBytes, but never less than one frame. It is read-only and valid during the call, which is not made
// when there is nothing to read, or from within another poll of the same image.
func (im *Image) Read(limit int64, maxBytes int, consume func(block []byte) int) int {
	if !im.hasData(limit) {
		return 0
	}
	return im.read(limit, maxBytes, math.MaxInt, consume)
}

// hasData is the whole cost of an empty poll. It peeks without a hold; see region.
func (im *Image) hasData(limit int64) bool {
	state := im.state.Load()
	found := state&imageFlags == 0 && state < limit && lengthAt(im.log.from(state), 0) > 0
	runtime.KeepAlive(im)
	return found
}

func (im *Image) read(limit int64, maxBytes, maxFrames int, consume func(block []byte) int) (consumed int) {
	position := im.Position()
	if position >= limit || !im.state.CompareAndSwap(position, position|imageBusy) {
		return 0
	}
	defer func() { im.advance(consumed) }()

	term := im.log.from(position)
	length := lengthAt(term, 0)
	// Another term's id means that the driver has given up on this subscriber and the publisher has lapped it.
	if termID, _ := frame.Locate(position, im.log.initialTermID, im.log.termLength); length <= 0 || frame.Frame(term).TermID() != termID {
		return 0
	}
	if !fits(length, len(term)) {
		im.abandon(length)
		return 0
	}
	end, starts := frame.Align(length), int(min(int64(len(term)), limit-position))
	for room, warm, short := min(maxBytes, len(term)), 0, 0; end < starts && maxFrames > 1; {
		if length = lengthAt(term, end); end >= room || !fits(length, room-end) {
			break
		}
		// In a run of one length, finding a frame need not wait for reading the one before.
		span := frame.Align(length)
		for end, maxFrames = end+span, maxFrames-1; end < starts && maxFrames > 1 && end+span <= room && lengthAt(term, end) == length; maxFrames-- {
			end += span
		}
		// Among short frames of mixed lengths each read waits for the last, so fetch their memory all at once.
		if short++; span > shortFrame {
			short = 0
		} else if short > 2 && end >= warm {
			warm = min(end+fetchAhead, room)
			im.fetched += fetch(term[end:warm])
		}
	}
	return min(max(consume(term[:end:end]), 0), end) &^ imageFlags
}

const (
	cacheLine  = 64
	shortFrame = 12 * cacheLine
	fetchAhead = 64 * cacheLine
)

// fetch brings memory into the cache. The caller must keep the result, or the compiler drops the reads.
func fetch(memory []byte) (sum byte) {
	for i := 0; i < len(memory); i += cacheLine {
		sum += memory[i]
	}
	return sum
}

// lengthAt loads a frame's length, which its writer stores last.
func lengthAt(term []byte, offset int) int {
	return int((*atomic.Int32)(unsafe.Pointer(&term[offset])).Load())
}

// fits reports whether length is that of a whole frame within room bytes.
func fits(length, room int) bool { return length >= frame.HeaderLength && frame.Align(length) <= room }

func (im *Image) advance(consumed int) {
	state := im.state.Add(int64(consumed) - imageBusy)
	if state&imageClosed != 0 {
		im.log.region.release()
	} else if consumed > 0 {
		im.reported.store(state)
		runtime.KeepAlive(im)
	}
}

// abandon gives up on an image that nobody can read past, so that it does not hold the publisher for ever.
func (im *Image) abandon(length int) {
	err := fmt.Errorf("%w: length %d at position %d of session %d", ErrCorruptFrame, length, im.Position(), im.info.SessionID)
	im.sub.closeImages(func(other *Image) bool { return other == im })
	// The driver keeps an image until its subscribers have passed all that it holds, which is under a term.
	im.reported.store(im.Position() + int64(im.info.TermLength))
	im.sub.client.submit(func(k *conductor) { k.report(err) })
	im.reject(err.Error())
}

// shut is called once, by the subscription.
func (im *Image) shut() {
	im.finalEnd, im.revoked = im.EndOfStreamPosition(), im.IsRevoked()
	if im.state.Or(imageClosed)&imageBusy == 0 {
		im.log.region.release()
	}
}
