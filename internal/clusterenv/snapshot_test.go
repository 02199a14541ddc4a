package clusterenv

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/streamtest"
	"github.com/skein/skein/internal/testenv"
)

var (
	state = []byte("state")
	epoch = time.Unix(1, 0)
)

// writing ignores every error but the last, as a careless service might.
func writing(t *testing.T, pub stream.Publication, messages ...[]byte) *routine.Routine {
	r := routine.Start(func(r *routine.Routine) (err error) {
		w := &SnapshotWriter{r: r, pub: pub}
		for _, message := range messages {
			err = w.Write(message)
		}
		return err
	})
	t.Cleanup(r.Stop)
	return r
}

func outcome(t *testing.T, r *routine.Routine) (err error) {
	testenv.Await(t, "the writer", func() (done bool) {
		_, done, err = r.Poll(epoch)
		return done
	})
	return err
}

func TestASnapshotWriterRetriesWithoutBlockingItsLoop(t *testing.T) {
	driver := streamtest.Start(t)
	rotating := driver.PipeAtEndOfTerm(t)
	require.NoError(t, outcome(t, writing(t, rotating, state)))
	assert.Equal(t, [][]byte{state}, rotating.Drain())

	full := driver.FullPipe(t)
	r := writing(t, full, state)
	_, done, _ := r.Poll(epoch)
	assert.False(t, done)
	written := full.Drain()
	require.NoError(t, outcome(t, r))
	assert.Equal(t, [][]byte{state}, append(written, full.Drain()...))
}

func TestASnapshotWriterThatWaitsEndsAtAStopOrATimeOut(t *testing.T) {
	full := streamtest.Start(t).FullPipe(t)
	stopped, patient := writing(t, full, state), writing(t, full, state)
	for _, r := range []*routine.Routine{stopped, patient} {
		_, _, err := r.Poll(epoch)
		require.NoError(t, err)
	}
	stopped.Stop()
	assert.EqualError(t, outcome(t, stopped), "interrupted")
	for i := range 3 {
		_, _, _ = patient.Poll(epoch.Add(time.Duration(i) * ArchiveTimeout)) // The outcome is kept.
	}
	assert.ErrorIs(t, outcome(t, patient), routine.ErrTimeout)
}

func TestASnapshotWriterFailsForGoodWithThePublicationsError(t *testing.T) {
	driver := streamtest.Start(t)
	for want, pub := range driver.Broken(t) {
		assert.EqualError(t, outcome(t, writing(t, pub, state)), want)
	}
	pipe := driver.Pipe(t)
	assert.ErrorIs(t, outcome(t, writing(t, pipe, make([]byte, pipe.Info().MaxMessageLength+1), state)), aeron.ErrInvalidArgument)
	assert.Empty(t, pipe.Drain())
}
