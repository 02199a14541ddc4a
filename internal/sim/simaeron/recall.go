package simaeron

import "slices"

// Recall implements stream.Recaller. It reaches less far back than a real log does.
func (p *publication) Recall(from int64) (start int64, frames []byte) {
	s := p.source
	if p.closed || s.sender == nil {
		return s.tail(), nil
	}
	start = min(max(from, s.base), s.tail())
	return start, slices.Clone(s.data[start-s.base:])
}
