package clusterenv

import (
	"bytes"
	"hash/crc32"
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
