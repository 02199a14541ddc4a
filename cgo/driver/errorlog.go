package driver

import (
	"log/slog"
	"sync/atomic"
	"unsafe"
)

// An entry of Aeron's error log is its length, a count and two time stamps, and then the text.
const (
	errorHeaderLength = 24
	errorAlignment    = 8
)

// errorLogReader follows the driver's error log, which holds each distinct error once.
type errorLogReader struct {
	buffer []byte
	offset int
}

func (r *errorLogReader) logNew(log *slog.Logger) {
	for r.offset+errorHeaderLength <= len(r.buffer) {
		// The length is written last.
		length := int(atomic.LoadInt32((*int32)(unsafe.Pointer(&r.buffer[r.offset]))))
		if length < errorHeaderLength || length > len(r.buffer)-r.offset {
			return
		}
		log.Warn("media driver error", "error", oneLine(string(r.buffer[r.offset+errorHeaderLength:r.offset+length])))
		r.offset += (length + errorAlignment - 1) &^ (errorAlignment - 1)
	}
}
