package archiveclient_test

import (
	"iter"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/stream"
)

// oneCounter holds a counter still in a state that a real driver passes through in microseconds.
type oneCounter struct {
	stream.Counters
	info stream.CounterInfo
}

func (c *oneCounter) OfType(int32) iter.Seq[stream.CounterInfo] {
	return slices.Values([]stream.CounterInfo{c.info})
}

func TestAPositionCounterIsFoundOnlyOnceItIsRegistered(t *testing.T) {
	counters := &oneCounter{info: stream.CounterInfo{Key: make([]byte, 24)}}
	require.Nil(t, archiveclient.FindRecordingPosition(counters, 0, 0))
	counters.info.RegistrationID = 7
	require.NotNil(t, archiveclient.FindRecordingPosition(counters, 0, 0))
}
