package simaeron

// SetCongestion refuses this share of the writes to network publications, as a sender that cannot keep up does.
func (d *Driver) SetCongestion(share float64) {
	d.congestion = share
	d.wake()
}

// LoseImage gives up a seeded one of the images that arrive over the network, as if it had timed out.
// It reports whether there was one.
func (d *Driver) LoseImage() bool {
	var live []*received
	for _, e := range d.receivers {
		for _, r := range e.images {
			if r.state == active {
				live = append(live, r)
			}
		}
	}
	if len(live) == 0 {
		return false
	}
	r := live[d.lane.Rand.IntN(len(live))]
	d.log.Info("image lost", "stream", r.streamID, "session", r.sessionID, "source", r.identity)
	r.state, r.since = draining, d.now()-drainTime
	return true
}

// pressesBack decides whether to refuse a write that would fit. Unless all are refused, a retry may follow at once.
func (s *source) pressesBack() bool {
	d := s.driver
	share := d.cfg.BackPressure
	if s.sender != nil {
		share = max(share, d.congestion)
	}
	refused := d.lane.Chance(share)
	if refused && share < 1 {
		d.wake()
	}
	return refused
}
