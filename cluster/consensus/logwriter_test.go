package consensus

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/streamtest"
)

func TestTheLogWaitsForRoomOrFollowersAndFailsWhenClosedOrFull(t *testing.T) {
	driver := streamtest.Start(t)
	appendTo := func(pub stream.Publication) error {
		w := &logWriter{pub: stream.NewBatch(pub), mtu: pub.Info().MTU}
		for range 2 {
			w.appendTimer(1)
			w.flush()
		}
		return w.err
	}
	assert.NoError(t, appendTo(driver.FullPipe(t)))
	assert.NoError(t, appendTo(driver.PipeAtEndOfTerm(t)))
	for text, pub := range driver.Broken(t) {
		if err := appendTo(pub); strings.HasSuffix(text, "not connected") {
			assert.NoError(t, err)
		} else {
			assert.EqualError(t, err, "log "+text)
		}
	}
}
