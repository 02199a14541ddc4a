package handover

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/clustermsg"
)

func TestOnlyAWholeNoticeIsDecoded(t *testing.T) {
	sent := Notice{TermID: 3, SessionID: 7}
	sent.Add(96)
	sent.Add(1 << 40)
	message := sent.Append(nil)

	var got Notice
	require.True(t, got.Decode(message))
	assert.Equal(t, Notice{3, 7, Taken{2, 1 << 40}}, got)
	for length := range message {
		assert.False(t, got.Decode(message[:length]))
	}
	assert.False(t, got.Decode((&clustermsg.NewLeaderEvent{IngressEndpoints: make([]byte, 64)}).Append(nil)))
}
