package clusterenv

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
)

// digestTag begins what a Go service adds to its acknowledgement of a snapshot. Java reads no further than the message.
const digestTag = "skein-digest"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Digest sums the bytes written so far. It ignores where messages end, since a stream is cut to suit each host.
func (w *SnapshotWriter) Digest() int64 { return int64(w.digest) }

// Undigested leaves what write writes out of the digest.
func (w *SnapshotWriter) Undigested(write func()) {
	before := w.digest
	write()
	w.digest = before
}

// DigestRest returns the digest of what read reads and of what it leaves.
func (s *SnapshotReader) DigestRest(read func() error) (int64, error) {
	s.sum = new(SnapshotWriter)
	if err := read(); err != nil {
		return None, err
	}
	for {
		if _, err := s.Next(); errors.Is(err, io.EOF) {
			return s.sum.Digest(), nil
		} else if err != nil {
			return None, err
		}
	}
}

// AppendDigest adds a digest, unless it is None, to an encoded acknowledgement.
func AppendDigest(ack []byte, digest int64) []byte {
	if digest == None {
		return ack
	}
	return le.AppendUint32(append(ack, digestTag...), uint32(digest))
}

// ReadDigest returns the digest in what follows an acknowledgement, or None.
func ReadDigest(trailer []byte) int64 {
	if rest, found := bytes.CutPrefix(trailer, []byte(digestTag)); found && len(rest) >= 4 {
		return int64(le.Uint32(rest))
	}
	return None
}
