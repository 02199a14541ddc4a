package consensus

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// race floods a log whose majority takes fast bytes in each tick, and whose other follower takes slow.
// It returns how much was committed, and the follower's greatest lag.
func race(fast, slow int64) (commit, lag int64) {
	const termLength, tick = 4 << 20, 20 * time.Microsecond
	var p pacer
	var position, report int64
	for now := time.Unix(1, 0); now.Unix() < 6; now = now.Add(tick) {
		slowest := commit
		if position-report < termLength/8*5 {
			slowest = min(commit, report)
			report = min(report+slow, position)
		}
		commit = min(commit+fast, position)
		position = max(position, p.limit(now, position, commit, slowest, termLength))
		lag = max(lag, position-report)
	}
	return commit, lag
}

func TestASlightlySlowerFollowerIsNeverOverrun(t *testing.T) {
	_, lag := race(8192, 7000)
	assert.LessOrEqual(t, lag, int64(1536<<10))
}

func TestAMuchSlowerFollowerCostsTheMajorityLittle(t *testing.T) {
	alone, _ := race(8192, 8192)
	for _, slow := range []int64{32, 800, 4000} {
		commit, _ := race(8192, slow)
		assert.Greater(t, commit, alone*2/3, "beside a follower that takes %d bytes a tick", slow)
	}
}
