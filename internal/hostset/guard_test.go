package hostset_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/hostset"
)

// stalled is a worker that waits for a resolver.
type stalled struct{ queue []*host.Task }

func (w *stalled) Start(task *host.Task) {
	task.MarkQueued()
	w.queue = append(w.queue, task)
}

func (*stalled) Close() {}

func TestManyStrangersNeitherPileUpQuestionsNorPushOutAMember(t *testing.T) {
	worker := new(stalled)
	guard := hostset.NewGuard(hostset.New([]string{"10.0.0.1"}, nil), worker)
	guard.Check("10.0.0.1:9000", start)
	worker.queue[0].Execute()
	for i := range 3000 {
		guard.Check(fmt.Sprintf("10.1.%d.%d:9000", i/256, i%256), start)
	}
	require.Len(t, worker.queue, 1024)
	allowed, known := guard.Check("10.0.0.1:9001", start)
	require.True(t, allowed && known)
}
