package aeron

// #include "glue.h"
import "C"

import (
	"math/bits"
	"unsafe"

	"github.com/skein/skein/internal/frame"
)

const partitions = C.AERON_LOGBUFFER_PARTITION_COUNT

// logBuffer is the three terms and the metadata of one stream, shared by a client's publications and images of it.
type logBuffer struct {
	region *region
	meta   *C.aeron_logbuffer_metadata_t

	initialTermID, termLength int32
	termShift                 uint8
	mtu                       int
}

func takeLogBuffer(raw *C.aeron_mapped_raw_log_t) logBuffer {
	meta := (*C.aeron_logbuffer_metadata_t)(unsafe.Pointer(raw.log_meta_data.addr))
	return logBuffer{
		region:        takeRegion(&raw.mapped_file),
		meta:          meta,
		initialTermID: int32(meta.initial_term_id),
		termLength:    int32(raw.term_length),
		termShift:     uint8(bits.TrailingZeros64(uint64(raw.term_length))),
		mtu:           int(meta.mtu_length),
	}
}

// from is the rest of the term that holds position.
func (l *logBuffer) from(position int64) []byte {
	length := int(l.termLength)
	offset := int(position) & (length - 1)
	partition := int(uint64(position) >> (l.termShift & 63) % partitions)
	return unsafe.Slice((*byte)(unsafe.Add(l.region.base, partition*length+offset)), length-offset)
}

// tail is the position after the last claimed byte.
func (l *logBuffer) tail() int64 {
	active := uint32(halfWord(&l.meta.active_term_count).Load()) % partitions
	tail := word(&l.meta.term_tail_counters[active]).Load()
	offset := min(uint32(tail), uint32(l.termLength))
	return frame.Position(int32(tail>>32), int32(offset), l.initialTermID, l.termLength)
}

// logBuffer finds the Go side of a log that C has mapped. The conductor holds it for as long as C does.
func (k *conductor) logBuffer(id int64) logBuffer {
	raw := &C.skein_find_log(k.native, C.int64_t(id)).mapped_raw_log
	if raw.mapped_file.addr != nil {
		if dropped, ok := k.logs[id]; ok {
			dropped.region.release()
		}
		k.logs[id] = takeLogBuffer(raw)
	}
	return k.logs[id]
}

// sweepLogs lets go of the logs that C has dropped.
func (k *conductor) sweepLogs() {
	for id, log := range k.logs {
		if C.skein_find_log(k.native, C.int64_t(id)) == nil {
			log.region.release()
			delete(k.logs, id)
		}
	}
}
