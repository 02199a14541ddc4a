package cluster

import (
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/loop"
)

// containers are the services of one process, which take turns on one goroutine.
type containers []*service.Container

// step is nil when there is nothing to poll.
func (cs containers) step() loop.Step {
	switch len(cs) {
	case 0:
		return nil
	case 1:
		return cs[0].Poll
	}
	return cs.poll
}

func (cs containers) poll(now time.Time) (total int, err error) {
	for _, c := range cs {
		work, err := c.Poll(now)
		if total += work; err != nil {
			return total, err
		}
	}
	return total, nil
}

// alone is the step for a process with no module, whose start and end the services must announce themselves.
func (cs containers) alone(started func()) loop.Step {
	return func(now time.Time) (int, error) {
		work, err := cs.poll(now)
		if err == nil && cs.all((*service.Container).Started) {
			started()
			if cs.all((*service.Container).Stopped) {
				err = consensus.ErrShutdown
			}
		}
		return work, err
	}
}

func (cs containers) all(holds func(*service.Container) bool) bool {
	for _, c := range cs {
		if !holds(c) {
			return false
		}
	}
	return true
}
