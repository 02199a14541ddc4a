package loop

import (
	"sync/atomic"
	"time"
)

const (
	// The standby looks in often while the guest has work, and seldom once it has had none for a while.
	busyWatch = 4 * time.Millisecond
	idleWatch = 50 * time.Millisecond
	idleAfter = 250
)

// standby runs the core while the guest stays out, so that a slow service never silences its member.
type standby struct {
	loop *Loop
	// visits is odd while the loop's goroutine is outside the core, and differs for each visit.
	visits atomic.Uint64
	worked atomic.Bool

	stopping, stopped chan struct{}
}

func startStandby(l *Loop) *standby {
	s := &standby{loop: l, stopping: make(chan struct{}), stopped: make(chan struct{})}
	go s.watch()
	return s
}

// runOutside does the part of a pass that may block. It is called with the core held, and lets go of it meanwhile.
func (s *standby) runOutside(now time.Time) (int, error) {
	l := s.loop
	l.writes.take()
	s.visits.Add(1)
	l.core.Unlock()
	// The guest can also leave by runtime.Goexit, as when a test fails in a service.
	defer s.returnToCore()
	if l.writes.submit(); l.plan.Guest == nil {
		return 0, nil
	}
	work, err := l.plan.Guest(now)
	if work > 0 && !s.worked.Load() {
		s.worked.Store(true)
	}
	return work, err
}

func (s *standby) returnToCore() {
	s.visits.Add(1)
	if l := s.loop; !l.core.TryLock() {
		l.Wake()
		l.core.Lock()
	}
}

func (s *standby) watch() {
	defer close(s.stopped)
	timer := time.NewTimer(busyWatch)
	defer timer.Stop()
	var last uint64
	for quiet := 0; ; quiet++ {
		select {
		case <-s.stopping:
			return
		case <-timer.C:
		}
		visit := s.visits.Load()
		if visit == last && visit%2 == 1 {
			s.relieve(visit)
		}
		last = visit
		if s.worked.Swap(false) {
			quiet = 0
		}
		if quiet < idleAfter {
			timer.Reset(busyWatch)
		} else {
			timer.Reset(idleWatch)
		}
	}
}

func (s *standby) relieve(visit uint64) {
	l := s.loop
	if !l.core.TryLock() {
		return
	}
	defer l.core.Unlock()
	for work := 1; s.visits.Load() == visit && l.err == nil; {
		// The guest may publish at any moment, and does not wake the driver.
		now := l.wait(work, blindSleep)
		work = l.runCore(now) + l.finishPass()
		l.writes.divert()
		l.idler.notePass(now, work)
	}
}

func (s *standby) stop() {
	close(s.stopping)
	<-s.stopped
}
