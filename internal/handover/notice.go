// Package handover is the one message that Skein adds to the client protocol. A leader that steps down on purpose
// tells each client how much of its ingress reached the log, so that the client can give the rest to the next leader.
//
// The message is in the cluster's schema under a template that Aeron does not use. Java's clients skip such
// templates, whereas another schema would make them throw.
package handover

import (
	"encoding/binary"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
)

const (
	templateID  = 0x534b
	blockLength = 32
)

var order = binary.LittleEndian

// Taken is how much of one session's ingress a leader has appended in its term.
type Taken struct {
	Count int64
	// Position is the end of the last of those messages in the ingress image, or zero if there is none.
	Position int64
}

// Add counts a message that ends at position.
func (t *Taken) Add(position int64) { t.Count, t.Position = t.Count+1, position }

// Notice is a leader's last word to a session, and a promise: the messages taken are committed and applied,
// their replies are ahead of the notice, and the leader will append nothing more in this term.
type Notice struct {
	TermID, SessionID int64
	Taken
}

// Append adds the encoded notice to buf.
func (n *Notice) Append(buf []byte) []byte {
	buf = sbe.Header{BlockLength: blockLength, TemplateID: templateID, SchemaID: clustermsg.SchemaID, Version: clustermsg.SchemaVersion}.Append(buf)
	for _, field := range n.fields() {
		buf = order.AppendUint64(buf, uint64(*field))
	}
	return buf
}

// Decode reports whether message is a notice, and if so reads it.
func (n *Notice) Decode(message []byte) bool {
	h, err := sbe.ReadHeader(message)
	if err != nil || h.TemplateID != templateID || h.SchemaID != clustermsg.SchemaID || min(h.BlockLength, len(message)-sbe.HeaderLength) < blockLength {
		return false
	}
	for i, field := range n.fields() {
		*field = int64(order.Uint64(message[sbe.HeaderLength+8*i:]))
	}
	return true
}

func (n *Notice) fields() [4]*int64 {
	return [...]*int64{&n.TermID, &n.SessionID, &n.Count, &n.Position}
}
