package msgqueue_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/msgqueue"
)

func TestQueueBehavesAsASliceOfMessages(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q msgqueue.Queue
	var model [][]byte
	for step := range 5000 {
		if len(model) > 0 && random.IntN(100) < 48 {
			require.Equal(t, model[0], q.Pop())
			model = model[1:]
		} else {
			message := slices.Repeat([]byte{byte(step)}, random.IntN(200))
			cut := random.IntN(len(message) + 1)
			q.Push(message[:cut], message[cut:])
			model = append(model, message)
		}
		require.Equal(t, len(model), q.Len())
		require.True(t, slices.EqualFunc(model, slices.Collect(q.All()), slices.Equal), "step %d", step)
	}
}

func TestQueueThatIsNeverEmptyStopsGrowing(t *testing.T) {
	var q msgqueue.Queue
	message := make([]byte, 100)
	q.Push(message, nil)
	require.Zero(t, testing.AllocsPerRun(1, func() {
		for range 10_000 {
			q.Push(message, nil)
			q.Pop()
		}
	}))
}
