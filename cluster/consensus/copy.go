package consensus

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/routine"
)

// copying is this member's archive replicating a recording from a peer's.
type copying struct {
	*clusterenv.Watch
	archive *clusterenv.Archive
	env     *clusterenv.Env
	counter *archiveclient.PositionCounter
}

func startCopy(archive *clusterenv.Archive, env *clusterenv.Env, recordingID int64, sourceChannel string, params archiveclient.ReplicationParams) *copying {
	return &copying{Watch: archive.WatchReplication(archive.Replicate(recordingID, sourceChannel, env.ArchiveStream, params)), archive: archive, env: env}
}

// progress gives position zero while it is unknown.
func (c *copying) progress() (position int64, ended bool, err error) {
	if c.Call.Done() {
		_, err = c.Call.Result()
	}
	if c.counter == nil && c.RecordingID != none {
		c.counter = archiveclient.FindRecordingPositionByRecording(c.env.Streams.Counters(), c.archive.ArchiveID(), c.RecordingID)
	}
	if c.counter != nil {
		position, _ = c.counter.Get()
	}
	return position, c.Signalled(archiveclient.SignalReplicateEnd), errors.Join(err, c.Err)
}

// await waits for the end for as long as the copy moves, and tells meanwhile how far it has come.
func (c *copying) await(r *routine.Routine, from int64, patience time.Duration, meanwhile func(position int64) error) error {
	last, moved := from, r.Now()
	return r.Await("the copy", routine.Forever, func() (bool, error) {
		position, ended, err := c.progress()
		if position > last {
			last, moved = position, r.Now()
		}
		if r.Now().Sub(moved) > patience {
			err = fmt.Errorf("no progress for %v at %d", patience, last)
		}
		return ended, errors.Join(err, meanwhile(last))
	})
}

// stop returns once the copy has ended.
func (c *copying) stop(r *routine.Routine) error {
	defer c.Forget()
	replicationID, err := clusterenv.Result(r, c.Call)
	if err != nil {
		return unlessRefused(err)
	}
	ended := func() bool { return c.Signalled(archiveclient.SignalReplicateEnd) }
	if ended() {
		return nil
	}
	c.archive.StopReplication(replicationID)
	return r.Until("the replication to stop", clusterenv.ArchiveTimeout, ended)
}
