package archiveserver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestUnsyncedRecordingReturnsToThePageCacheOnASlowDisk(t *testing.T) {
	for took, keeps := range map[time.Duration]bool{100 * time.Microsecond: true, 2 * time.Millisecond: false} {
		var b bypass
		now := time.Unix(1000, 0)
		require.False(t, b.suits(now, longBatch-1))
		for end := now.Add(2 * judgeAfter); now.Before(end) && b.suits(now, longBatch); {
			b.began, now = now, now.Add(took)
			b.finished(now, longBatch)
		}
		require.Equal(t, keeps, b.suits(now, longBatch), "writes of %v", took)
		require.True(t, b.suits(now.Add(bypassRest), longBatch))
	}
}
