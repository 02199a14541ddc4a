package markfile

import "time"

// Running is Fresh, unless the owner is known to have died since its last stamp.
func (m *Mark) Running(now time.Time) bool { return m.Fresh(now) && !isGone(m) }
