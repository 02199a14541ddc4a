package service

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// Offline is a follower's container with no member around it. It is driven by
// [github.com/skein/skein/cluster/offline.Prove]. A panic in the service comes back as a [PanicError].
type Offline struct{ k *Container }

// NewOffline reads log from its position. What the service asks of the module goes to requests.
func NewOffline(r *routine.Routine, s Service, seat Seat, env clusterenv.Env, log stream.Image, requests stream.Publication) *Offline {
	k := &Container{
		cfg: seat, id: int32(seat.ID), env: &env, service: s, routine: r, fed: log.Position(),
		errors: markfile.NewErrors(env.Log, markfile.MinErrorBufferLength), skipped: clusterenv.None,
	}
	k.skips = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(seat.Skip))), func(position int64) bool { return position <= k.fed })
	k.cluster = Cluster{container: k, memberID: clusterenv.None, unit: time.Millisecond, term: clusterenv.None, position: k.fed}
	k.cluster.proxy = Proxy{cluster: &k.cluster, pub: requests}
	k.reader = stream.NewReader(log, k.apply)
	return &Offline{k}
}

func (o *Offline) call(body func() error) (err error) {
	k := o.k
	defer func() {
		if cause := recover(); cause != nil {
			k.running = false
			err = &PanicError{Value: cause, LogPosition: k.cluster.position, Skippable: k.cluster.proxy.replicated, Stack: debug.Stack()}
		}
	}()
	k.now = k.routine.Now()
	return body()
}

// Restore loads the snapshot that was taken where the log is read from.
func (o *Offline) Restore(term, timestamp int64, in *clusterenv.SnapshotReader) error {
	o.k.cluster.term, o.k.cluster.timestamp = term, timestamp
	return o.call(func() error { return o.k.loadSnapshot(in) })
}

// Start comes after any Restore, and before Apply.
func (o *Offline) Start() error {
	return o.call(func() error {
		err := o.k.restore(o.k.routine, clusterenv.Recovery{TermID: clusterenv.None})
		o.k.running = err == nil
		return err
	})
}

// Apply applies a batch of the entries that end at or below limit, which must lie ahead.
func (o *Offline) Apply(limit int64) error {
	k := o.k
	return o.call(func() error {
		k.snapshotDue, k.cluster.proxy.replicated = false, true
		read := k.reader.Poll(limit, applyBatch)
		k.cluster.proxy.replicated = false
		if read == 0 {
			return fmt.Errorf("the log cannot be read from position %d to %d", k.fed, limit)
		}
		k.fed += int64(read)
		return k.halt
	})
}

// Snapshot has the service write its own state, without the container's.
func (o *Offline) Snapshot(out *clusterenv.SnapshotWriter) error {
	return o.call(func() error { return o.k.writeService(&SnapshotWriter{out: out}) })
}

// Errors counts those that the service's callbacks have returned, and the container's warnings.
func (o *Offline) Errors() int64 { return o.k.errors.Count() }

// Stop tells a service that has started.
func (o *Offline) Stop() error {
	return o.call(func() error {
		o.k.stopService()
		return nil
	})
}
