package clusterenv

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/streamtest"
	"github.com/skein/skein/internal/testenv"
)

// publications counts the driver's publisher limit counters, of which each publication has one.
func publications(d *streamtest.Driver) int { return len(slices.Collect(d.Counters().OfType(1))) }

func awaitAdded(t *testing.T, e *Egress) (err error) {
	testenv.Await(t, "the publication", func() bool {
		_, err = e.Poll(time.Now())
		return err != nil || e.Publication() != nil
	})
	return err
}

func TestConnectingTwiceLeavesTheFirstPublicationAndLeaksNothing(t *testing.T) {
	driver := streamtest.Start(t)
	e := &Egress{Channel: "aeron:ipc", StreamID: 102}
	require.NoError(t, e.Connect(driver))
	assert.EqualError(t, e.Connect(driver), "response publication already added")
	require.NoError(t, awaitAdded(t, e))
	first := e.Publication()
	assert.ErrorIs(t, e.Connect(driver), ErrAlreadyConnected)
	assert.Equal(t, first, e.Publication())
	assert.Equal(t, 1, publications(driver))

	e.Disconnect()
	testenv.Await(t, "the publication to go", func() bool { return publications(driver) == 0 })
}

func TestDisconnectingCancelsAPendingAdd(t *testing.T) {
	driver := streamtest.Start(t)
	pending, later := &Egress{Channel: "aeron:ipc", StreamID: 102}, &Egress{Channel: "aeron:ipc", StreamID: 102}
	require.NoError(t, pending.Connect(driver))
	_, err := pending.Poll(time.Now())
	require.NoError(t, err)
	pending.Disconnect()
	assert.False(t, pending.IsOpen())

	// The two share a publication, which outlives the later one unless the first add was released.
	require.NoError(t, later.Connect(driver))
	require.NoError(t, awaitAdded(t, later))
	later.Disconnect()
	testenv.Await(t, "the publication to go", func() bool { return publications(driver) == 0 })
}

func TestARefusedChannelClosesTheEgressWithTheDriversCause(t *testing.T) {
	e := &Egress{Channel: "aeron:ipc?term-length=1000", StreamID: 102}
	require.NoError(t, e.Connect(streamtest.Start(t)))
	err := awaitAdded(t, e)
	assert.ErrorContains(t, err, "failed to connect session response publication: ")
	assert.ErrorContains(t, err, "1000")
	assert.False(t, e.IsOpen())
}
