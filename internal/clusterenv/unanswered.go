package clusterenv

import "bytes"

const (
	// unansweredTag starts a list of sessions after an acknowledgement that was asked for. Java's module ignores it.
	unansweredTag = "skein-unanswered"
	// maxUnanswered fits the shortest control stream.
	maxUnanswered = 512
)

// AppendUnanswered adds the sessions whose replies a service still holds to an encoded acknowledgement.
// A list that is too long becomes None, which stands for every session.
func AppendUnanswered(ack []byte, sessions []int64) []byte {
	if len(sessions) > maxUnanswered {
		sessions = []int64{None}
	}
	ack = append(ack, unansweredTag...)
	for _, id := range sessions {
		ack = le.AppendUint64(ack, uint64(id))
	}
	return ack
}

// ReadUnanswered returns the list in what follows an acknowledgement. A Java service sends none, and holds no replies.
func ReadUnanswered(trailer []byte) (sessions []int64) {
	for rest, found := bytes.CutPrefix(trailer, []byte(unansweredTag)); found && len(rest) >= 8; rest = rest[8:] {
		sessions = append(sessions, int64(le.Uint64(rest)))
	}
	return sessions
}
