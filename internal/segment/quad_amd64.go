package segment

import "golang.org/x/sys/cpu"

var hasQuad = cpu.X86.HasSSE42

// sumQuad gives the CRC-32C of the payloads of the four frames, each of span bytes, that start at frames.
// The instruction can start several sums while one is under way, which a single short payload cannot use.
//
//go:noescape
func sumQuad(frames *byte, span int) (a, b, c, d int32)
