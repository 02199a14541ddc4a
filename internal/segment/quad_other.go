//go:build !amd64

package segment

const hasQuad = false

func sumQuad(*byte, int) (a, b, c, d int32) { return 0, 0, 0, 0 }
