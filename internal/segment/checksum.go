package segment

import (
	"fmt"
	"hash/crc32"

	"github.com/skein/skein/internal/frame"
)

// Checksum is the algorithm whose sum of a data frame's aligned payload replaces the frame's session id.
type Checksum int

// The algorithms that Java's archive has built in.
const (
	CRC32C Checksum = iota
	CRC32
	NoChecksum
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ParseChecksum takes the names and class names that Java takes, and "none".
func ParseChecksum(name string) (Checksum, error) {
	switch name {
	case "CRC-32C", "io.aeron.archive.checksum.Crc32c", "org.agrona.checksum.Crc32c":
		return CRC32C, nil
	case "CRC-32", "io.aeron.archive.checksum.Crc32", "org.agrona.checksum.Crc32":
		return CRC32, nil
	case "none":
		return NoChecksum, nil
	}
	return 0, fmt.Errorf("unknown checksum %q: use CRC-32C, CRC-32 or none", name)
}

func (c Checksum) String() string {
	switch c {
	case CRC32C:
		return "CRC-32C"
	case CRC32:
		return "CRC-32"
	case NoChecksum:
		return "none"
	}
	return fmt.Sprintf("Checksum(%d)", int(c))
}

// Sum is the checksum of data. NoChecksum sums as CRC32C does.
func (c Checksum) Sum(data []byte) int32 {
	if c == CRC32 {
		return int32(crc32.ChecksumIEEE(data))
	}
	return int32(crc32.Checksum(data, castagnoli))
}

// Matches reports whether either algorithm gives sum. It tries c first, and leaves c at the one that did.
// Nothing on disk names the algorithm, and it may change whenever a recording is extended.
func (c *Checksum) Matches(data []byte, sum int32) bool {
	if c.Sum(data) == sum {
		return true
	}
	other := CRC32
	if *c == CRC32 {
		other = CRC32C
	}
	if other.Sum(data) != sum {
		return false
	}
	*c = other
	return true
}

// Stamp puts the checksum into each data frame of a block that Reader or Batch has vetted.
func (c Checksum) Stamp(block []byte) {
	if c == NoChecksum {
		return
	}
	for f := range Frames(block) {
		if !f.IsPadding() {
			f.SetSessionID(c.Sum(f[frame.HeaderLength:]))
		}
	}
}

// stampRun checksums data frames of one span.
func (c Checksum) stampRun(run []byte, span int) {
	if c == NoChecksum {
		return
	}
	for ; c == CRC32C && hasQuad && len(run) >= 4*span; run = run[4*span:] {
		first, second, third, fourth := sumQuad(&run[0], span)
		frame.Frame(run).SetSessionID(first)
		frame.Frame(run[span:]).SetSessionID(second)
		frame.Frame(run[2*span:]).SetSessionID(third)
		frame.Frame(run[3*span:]).SetSessionID(fourth)
	}
	for ; len(run) > 0; run = run[span:] {
		frame.Frame(run).SetSessionID(c.Sum(run[frame.HeaderLength:span]))
	}
}

// matchRun checks data frames of one span, and returns the bytes before the first whose checksum is wrong.
func (c *Checksum) matchRun(run []byte, span int) int {
	stored := func(offset int) int32 { return frame.Frame(run[offset:]).SessionID() }
	at := 0
	for ; *c == CRC32C && hasQuad && at+4*span <= len(run); at += 4 * span {
		first, second, third, fourth := sumQuad(&run[at], span)
		if first != stored(at) || second != stored(at+span) || third != stored(at+2*span) || fourth != stored(at+3*span) {
			break
		}
	}
	for at < len(run) && c.Matches(run[at+frame.HeaderLength:at+span], stored(at)) {
		at += span
	}
	return at
}
