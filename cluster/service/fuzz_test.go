package service

import (
	"io"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/routine"
)

// parrot asks for all that an entry offers.
type parrot struct{ Service }

func (parrot) Apply(c *Cluster, m *Message) error {
	m.Reply(m.Data)
	return c.ScheduleTimer(1, c.Time())
}

func (parrot) Restore(r *SnapshotReader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

func FuzzSnapshotAndLog(f *testing.F) {
	snapshot := fuzztest.Join(
		&clustermsg.SnapshotMarker{TypeID: clusterenv.ServiceSnapshot, Mark: clustermsg.SnapshotMarkBegin},
		&clustermsg.ClientSession{ClusterSessionID: 2, ResponseChannel: []byte("aeron:ipc")},
		&clustermsg.SnapshotMarker{TypeID: clusterenv.ServiceSnapshot, Mark: clustermsg.SnapshotMarkEnd},
		&clustermsg.Timer{})
	log := fuzztest.Join(
		&clustermsg.SessionMessageHeader{ClusterSessionID: 2},
		&clustermsg.SessionOpenEvent{ClusterSessionID: 3, ResponseChannel: []byte("aeron:ipc")},
		&clustermsg.SessionCloseEvent{ClusterSessionID: 2},
		&clustermsg.TimerEvent{CorrelationID: 1},
		&clustermsg.NewLeadershipTermEvent{LeadershipTermID: 1})
	for damaged := range fuzztest.Damaged(snapshot, len(snapshot)) {
		f.Add(damaged, log)
	}
	for damaged := range fuzztest.Damaged(log, len(log)) {
		f.Add(snapshot, damaged)
	}
	f.Fuzz(func(t *testing.T, snapshotInput, logInput []byte) {
		var o *Offline
		var err error
		fuzztest.Bounded(t, len(snapshotInput)+len(logInput), func() {
			err = fuzztest.Run(t, func(r *routine.Routine) error {
				env, entries := clusterenv.Env{Env: host.Env{Log: slog.New(slog.DiscardHandler)}}, fuzztest.NewImage(fuzztest.Split(logInput))
				o = NewOffline(r, parrot{}, Seat{Alone: true}, env, entries, new(fuzztest.Sink))
				err := clusterenv.ReadSnapshotFrom(r, fuzztest.NewImage(fuzztest.Split(snapshotInput)), func() error { return nil },
					func(in *clusterenv.SnapshotReader) error { return o.Restore(0, 0, in) })
				for err == nil && !entries.IsEndOfStream() {
					err = o.Apply(entries.EndOfStreamPosition())
				}
				return err
			})
		})
		require.NotErrorAs(t, err, new(*PanicError))
		for s := range o.k.cluster.Sessions() {
			require.Same(t, s, o.k.cluster.Session(s.ID()))
		}
		if slices.Equal(snapshot, snapshotInput) && slices.Equal(log, logInput) {
			require.NoError(t, err)
			require.NotNil(t, o.k.cluster.Session(3))
		}
	})
}
