package consensus

import (
	"encoding/binary"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

const (
	// clientProtocolVersion is 0.3.0, packed one byte to a part.
	clientProtocolVersion = 3 << 8
	// advertisedTimeout is the least that clients are told. They wait twice as long for a new leader,
	// which must outlast an election that needs a Java member.
	advertisedTimeout = 10 * time.Second
	// maxEventBacklog bounds what a client that asks and never reads can make the module keep.
	maxEventBacklog = 64 << 10
)

// link is the module's connection with one client.
type link struct {
	clusterenv.Egress
	m                 *Module
	id, correlationID int64
	// info describes the client in its counter's label.
	info string
	// image is the one that the client sends on, once known.
	image stream.Image
	heard time.Time

	addingCounter stream.Pending[stream.Counter]
	counter       stream.Counter
}

// show adds the counter by which tools see an open session.
func (k *link) show() {
	env := k.m.env
	key := binary.LittleEndian.AppendUint64(env.CounterKey(), uint64(k.id))
	k.addingCounter = env.Streams.AddCounter(clusterenv.CounterSession, key, env.CounterLabel("cluster-session: "+k.info))
}

func (k *link) poll() int {
	work, err := k.Poll(k.m.now)
	k.m.errors.Warn(k.m.now, err)
	if pub := k.Publication(); pub != nil && k.addingCounter != nil {
		if counter, done, err := k.addingCounter.Poll(); done {
			if k.addingCounter = nil; err == nil {
				k.counter = counter
				counter.SetReferenceID(pub.Info().RegistrationID)
				counter.Set(k.id)
			}
		}
	}
	return work
}

func (k *link) send(message interface{ Append([]byte) []byte }) {
	if k.Backlog() < maxEventBacklog {
		k.m.errors.Warn(k.m.now, k.Send(message.Append(nil), nil))
	}
}

func (k *link) sendEvent(code clustermsg.EventCode, detail string) {
	m := k.m
	k.send(&clustermsg.SessionEvent{
		ClusterSessionID: k.id, CorrelationID: k.correlationID, LeadershipTermID: m.term, LeaderMemberID: m.leaderID,
		Code: code, Version: clientProtocolVersion, Detail: []byte(detail),
		LeaderHeartbeatTimeoutNs: int64(max(m.cfg.HeartbeatTimeout, advertisedTimeout)),
	})
}

// isFrom keeps one client from speaking for another's session.
func (k *link) isFrom(image stream.Image) bool {
	if k.image == nil {
		k.image = image
	}
	return k.image == image || !k.image.IsClosed() && k.image.Info().SourceIdentity == image.Info().SourceIdentity
}

func (k *link) disconnect() {
	k.Disconnect()
	if k.addingCounter != nil {
		k.addingCounter.Cancel()
	}
	if k.counter != nil {
		k.counter.Close()
	}
	k.addingCounter, k.counter = nil, nil
}
