package archiveclient_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/sim"
)

func TestAMergeThatNeverHearsTheLiveStreamSaysSo(t *testing.T) {
	world := sim.New(sim.DefaultConfig(1))
	until := func(done func() bool) { t.Helper(); require.True(t, world.RunUntil(time.Minute, done)) }
	process := world.AddHost("n0").Start()
	server, err := archiveserver.New(archiveserver.Config{Dir: "/archive", SegmentLength: 64 << 10}, process.Env("archive"))
	require.NoError(t, err)
	process.Add("archive", server)
	streams := process.Env("client").Streams
	client, err := archiveclient.New(streams, archiveclient.Config{})
	require.NoError(t, err)
	process.Add("client", client)

	client.StartRecording("aeron:ipc", 5, archiveclient.Local, false)
	pending := streams.AddExclusivePublication("aeron:ipc?term-length=64k", 5)
	world.Run(time.Second)
	publication, _, err := pending.Poll()
	require.NoError(t, err)
	_, err = publication.Offer([]byte("recorded"), nil)
	require.NoError(t, err)

	_, err = client.StartMerge(archiveclient.MergeParams{ReplayDestination: "aeron:ipc"})
	require.ErrorContains(t, err, "ReplayDestination")
	merge, err := client.StartMerge(archiveclient.MergeParams{
		ReplayDestination: "aeron:udp?endpoint=n0:0", LiveDestination: "aeron:udp?endpoint=n0:9001",
	})
	require.NoError(t, err)
	defer merge.Close()
	var read []string
	until(func() bool {
		merge.Read(func(m archiveclient.Message) bool { read = append(read, string(m.Data)); return true })
		_, err = merge.Advance(world.Now())
		return err != nil
	})
	assert.Equal(t, []string{"recorded"}, read)
	assert.EqualError(t, err, "merge recording 0: waited 10s for the live stream at aeron:udp?endpoint=n0:9001")
	assert.False(t, merge.Merged())
}
