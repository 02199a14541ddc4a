package segment

import (
	"encoding/binary"
	"math/bits"
)

// A checksum covers only a frame's aligned payload, and a reader knows what the term and stream fields must be.
// That leaves the header's first eight bytes: length, version, flags and type. A seal is a masked copy of those
// in the reserved value, if that was zero. Java passes it over.
//
// The mask makes a seal unlike zero or a small number whatever the header. A publisher's own reserved value
// is taken for a broken seal about once in 10^16 random ones.
const (
	sealMask       = 0x9d5b_c7e3_a6f1_4b2d
	reservedOffset = 24
)

// Seal covers the headers of a block that Reader or Batch has vetted. A Reader takes the seals off again.
func Seal(block []byte) {
	for f := range Frames(block) {
		sealRun(f, f.Span())
	}
}

// sealRun seals frames that begin alike. The last may be only a header.
func sealRun(run []byte, span int) {
	seal := binary.LittleEndian.Uint64(run) ^ sealMask
	for at := reservedOffset; at < len(run); at += span {
		if reserved := run[at : at+8]; binary.LittleEndian.Uint64(reserved) == 0 {
			binary.LittleEndian.PutUint64(reserved, seal)
		}
	}
}

// unsealRun undoes sealRun, and returns the bytes before the first frame whose seal is broken, or else -1.
// That is a seal that differs from its header within one byte: wider damage fails a reader's other checks.
func unsealRun(run []byte, span int) (brokenAt int) {
	brokenAt = -1
	seal := binary.LittleEndian.Uint64(run) ^ sealMask
	for at := reservedOffset; at < len(run); at += span {
		reserved := run[at : at+8]
		if wrong := binary.LittleEndian.Uint64(reserved) ^ seal; wrong == 0 {
			binary.LittleEndian.PutUint64(reserved, 0)
		} else if brokenAt < 0 && wrong>>(bits.TrailingZeros64(wrong)&^7) <= 0xff {
			brokenAt = at - reservedOffset
		}
	}
	return brokenAt
}
