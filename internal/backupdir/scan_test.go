package backupdir

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
)

func frameOf(flags uint8, sessionID int32, payload []byte) frame.Frame {
	f := make([]byte, frame.Align(frame.HeaderLength+len(payload)))
	(&frame.Header{Length: frame.HeaderLength + len(payload), Flags: flags, Type: frame.TypeData, SessionID: sessionID}).Put(f)
	copy(f[frame.HeaderLength:], payload)
	return f
}

func messageAt(timestamp int64) []byte {
	return (&clustermsg.SessionMessageHeader{Timestamp: timestamp}).Append(nil)
}

func TestAnEntryCountsOnlyWithItsLastFragment(t *testing.T) {
	s := NewScan(0)
	s.Take(frameOf(frame.Unfragmented, 0, messageAt(5)))
	s.Take(frameOf(frame.FlagBegin, 0, messageAt(6)))
	assert.Equal(t, []int64{64, 64, 128, 5}, []int64{s.Whole, s.EntryStart, s.DataEnd, s.Timestamp})
	s.Take(frameOf(frame.FlagEnd, 0, messageAt(99)))
	assert.Equal(t, []int64{192, 64, 192, 6}, []int64{s.Whole, s.EntryStart, s.DataEnd, s.Timestamp})
}

func TestScanningAllocatesNothing(t *testing.T) {
	s := NewScan(0)
	frames := []frame.Frame{frameOf(frame.Unfragmented, 0, messageAt(5)), frameOf(frame.Unfragmented, 0, (&clustermsg.TimerEvent{Timestamp: 7}).Append(nil))}
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		for _, f := range frames {
			s.Take(f)
		}
	}))
	assert.EqualValues(t, 7, s.Timestamp)
}

func TestAPrintIgnoresTheSessionButNotTheEntry(t *testing.T) {
	var own, copied, other Print
	own.Add(frameOf(frame.Unfragmented, 1, messageAt(5)))
	copied.Add(frameOf(frame.Unfragmented, 2, messageAt(5)))
	other.Add(frameOf(frame.Unfragmented, 1, messageAt(6)))
	assert.Equal(t, own, copied)
	assert.NotEqual(t, own, other)
}
