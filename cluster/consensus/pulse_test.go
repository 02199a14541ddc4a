package consensus

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func samplePulse() pulse {
	p := pulse{digests: []int64{7, none}, claim: "one word"}
	p.snapshot.Services = []int64{3}
	for i, field := range p.fields() {
		*field = int64(2*i + 1)
	}
	return p
}

func TestAPulseOfALaterReleaseIsUnderstood(t *testing.T) {
	want := samplePulse()
	encoded, fields := want.append(nil), len(want.fields())
	// One more field, and one more list.
	later := binary.LittleEndian.AppendUint64(nil, uint64(fields+1))
	later = append(append(later, encoded[8:8+8*fields]...), make([]byte, 8)...)
	later = append(append(later, encoded[8+8*fields:]...), make([]byte, 8)...)

	var got pulse
	require.NoError(t, got.decode(later))
	require.Equal(t, want, got)
	for length := range encoded {
		require.ErrorIs(t, got.decode(encoded[:length]), errNoPulse)
	}
}
