package archive_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

func serverConfig(t *testing.T) archive.ServerConfig {
	return archive.ServerConfig{Dir: t.TempDir(), AeronDir: testenv.ShmDir(t) + "/driver", Logger: testenv.Logger(t)}
}

func TestServerSharesARunningDriverAndAppliesItsAuthoriser(t *testing.T) {
	cfg := serverConfig(t)
	cfg.AeronDir, cfg.ExternalDriver = testenv.EmbeddedDriver(t).Dir(), true
	cfg.Authorise = func(_ []byte, action archive.ServerAction) bool { return !action.Changes }
	server, err := archive.StartServer(t.Context(), cfg)
	require.NoError(t, err)
	defer server.Close()
	driver, err := aeron.Connect(t.Context(), aeron.Config{Dir: server.AeronDir(), Logger: cfg.Logger})
	require.NoError(t, err)
	defer driver.Close()
	client, err := archive.Connect(t.Context(), driver, archive.ClientConfig{MessageTimeout: testenv.Patience})
	require.NoError(t, err)
	defer client.Close()

	require.Equal(t, server.ArchiveID(), client.ArchiveID())
	_, err = client.StartRecording(t.Context(), "aeron:ipc", 1, archive.Local, true)
	require.ErrorIs(t, err, archive.CodeUnauthorisedAction)
	_, err = archive.StartServer(t.Context(), cfg)
	require.ErrorContains(t, err, "active mark file")

	require.NoError(t, server.Close())
	<-server.Done()
	<-client.Done()
	require.NoError(t, driver.Err(), "the driver outlives the archive")
}

func TestServerThatCannotStartSaysWhyAndHoldsNothing(t *testing.T) {
	cfg := serverConfig(t)
	cfg.Properties = map[string]string{"aeron.archive.segment.file.length": "100k"}
	_, err := archive.StartServer(t.Context(), cfg)
	require.ErrorContains(t, err, "aeron.archive.segment.file.length")

	endpoint := testenv.Endpoint(t)
	taken, err := net.ListenPacket("udp", endpoint)
	require.NoError(t, err)
	cfg.Properties, cfg.ControlChannel = nil, "aeron:udp?endpoint="+endpoint
	_, err = archive.StartServer(t.Context(), cfg)
	require.ErrorContains(t, err, "control channel "+cfg.ControlChannel)

	require.NoError(t, taken.Close())
	server, err := archive.StartServer(t.Context(), cfg)
	require.NoError(t, err)
	require.NoError(t, server.Close())
}
