package service

import (
	"errors"
	"fmt"
	"io"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
)

// streamChunk is the length of the messages that a byte stream is cut into.
const streamChunk = 32 << 10

// SnapshotWriter takes a service's state, either as a stream of bytes of any size or as messages, which
// a Java service can read. It waits while the archive is behind, and its first error is final.
type SnapshotWriter struct {
	out   *clusterenv.SnapshotWriter
	chunk []byte
}

// Write adds to a stream of bytes.
func (w *SnapshotWriter) Write(p []byte) (n int, err error) {
	limit := min(streamChunk, w.MaxMessageLength())
	for n < len(p) && err == nil {
		taken := min(len(p)-n, limit-len(w.chunk))
		w.chunk = append(w.chunk, p[n:n+taken]...)
		if n += taken; len(w.chunk) == limit {
			err = w.flush()
		}
	}
	return n, err
}

// WriteMessage adds one message, which ReadMessage returns whole.
func (w *SnapshotWriter) WriteMessage(message []byte) error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.out.Write(message)
}

// MaxMessageLength is the most that WriteMessage takes.
func (w *SnapshotWriter) MaxMessageLength() int { return w.out.MaxMessageLength() }

func (w *SnapshotWriter) flush() error {
	if len(w.chunk) == 0 {
		return nil
	}
	chunk := w.chunk
	w.chunk = w.chunk[:0]
	return w.out.Write(chunk)
}

// SnapshotReader gives back what a SnapshotWriter took.
type SnapshotReader struct {
	in *clusterenv.SnapshotReader
	// rest is what Read has left of a message.
	rest []byte
}

// Read reads the snapshot as a stream of bytes.
func (r *SnapshotReader) Read(p []byte) (n int, err error) {
	for len(r.rest) == 0 && len(p) > 0 {
		if r.rest, err = r.in.Next(); err != nil {
			return 0, err
		}
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// ReadMessage returns the next message, which is valid until the next read, or io.EOF after the last.
func (r *SnapshotReader) ReadMessage() ([]byte, error) {
	if rest := r.rest; len(rest) > 0 {
		r.rest = nil
		return rest, nil
	}
	return r.in.Next()
}

var (
	_ io.Writer = (*SnapshotWriter)(nil)
	_ io.Reader = (*SnapshotReader)(nil)
)

// takeSnapshot always answers the module, with no recording if it failed.
func (k *Container) takeSnapshot() error {
	c := &k.cluster
	// A panic leaves this set, for the report.
	k.snapshotting = true
	marker := clustermsg.SnapshotMarker{
		TypeID: clusterenv.ServiceSnapshot, LogPosition: c.position, LeadershipTermID: c.term,
		TimeUnit: clusterenv.UnitCode(c.unit), AppVersion: k.env.AppVersion,
	}
	digest := int64(clusterenv.None)
	recordingID, err := k.archive.TakeSnapshot(k.routine, k.env.ServiceSnapshotStream, func(out *clusterenv.SnapshotWriter) error {
		err := out.WriteMarked(marker, func() {
			for _, s := range c.sessions {
				saved := clustermsg.ClientSession{
					ClusterSessionID: s.id, ResponseStreamID: s.egress.StreamID, ResponseChannel: []byte(s.egress.Channel), EncodedPrincipal: s.principal,
				}
				_ = out.Write(saved.Append(nil)) // The error is final, so WriteMarked returns it.
			}
		})
		if err != nil {
			return err
		}
		defer func() { digest = out.Digest() }()
		return k.writeService(&SnapshotWriter{out: out})
	})
	k.snapshotting = false
	if errors.Is(err, ErrInterrupted) {
		return err
	}
	if err != nil {
		k.errors.Record(k.now, fmt.Errorf("failed to take snapshot at %d: %w", c.position, err))
	}
	return k.ack(c.position, recordingID, clusterenv.AppendDigest(nil, digest)...)
}

func (k *Container) writeService(w *SnapshotWriter) error {
	if k.skipped == k.cluster.position {
		return errors.New("skein.skip.positions names it")
	}
	if err := k.service.Snapshot(w); err != nil {
		return err
	}
	return w.flush()
}

func (k *Container) loadSnapshot(in *clusterenv.SnapshotReader) (err error) {
	k.cluster.unit, err = in.ReadMarked(clusterenv.ServiceSnapshot, k.env.AppVersion, func(template int, message []byte) error {
		if template != clustermsg.ClientSessionID {
			return nil
		}
		var saved clustermsg.ClientSession
		if _, err := saved.Decode(message); err != nil {
			return err
		}
		_, err := k.addSession(saved.ClusterSessionID, saved.ResponseStreamID, saved.ResponseChannel, saved.EncodedPrincipal)
		return err
	})
	if err != nil {
		return err
	}
	restore := func() error { return k.service.Restore(&SnapshotReader{in: in}) }
	if !k.cfg.Reloaded {
		return restore()
	}
	k.restored, err = in.DigestRest(restore)
	return err
}

// checkRestored keeps a service from serving with what is left of its earlier state, as when it decodes into a map.
func (k *Container) checkRestored() error {
	out := new(clusterenv.SnapshotWriter)
	if err := k.writeService(&SnapshotWriter{out: out}); err != nil {
		return fmt.Errorf("check the restored state: %w", err)
	}
	if out.Digest() != k.restored {
		return errors.New("the service does not write the snapshot that it has just read, so Restore may have kept some earlier state. " +
			"Start the member again, and it loads that snapshot afresh")
	}
	return nil
}
