package archive

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

func TestAnUnreadWatchKeepsItsOldestSignalsAndThenSaysThatItLostSome(t *testing.T) {
	server, err := StartServer(t.Context(), ServerConfig{Dir: t.TempDir(), AeronDir: filepath.Join(testenv.ShmDir(t), "driver")})
	require.NoError(t, err)
	defer server.Close()
	driver, err := aeron.Connect(t.Context(), aeron.Config{Dir: server.AeronDir()})
	require.NoError(t, err)
	defer driver.Close()
	client, err := Connect(t.Context(), driver, ClientConfig{MessageTimeout: testenv.Patience})
	require.NoError(t, err)
	defer client.Close()

	watch := client.Watch()
	client.locked(func() {
		for id := range int64(maxUnread + 5) {
			client.broadcast(notice{signal: Signal{RecordingID: id}})
		}
	})
	for id := range int64(maxUnread) {
		signal, err := watch.Next(t.Context())
		require.NoError(t, err)
		require.Equal(t, id, signal.RecordingID)
	}
	_, err = watch.Next(t.Context())
	assert.ErrorIs(t, err, ErrWatchOverflow)
}
