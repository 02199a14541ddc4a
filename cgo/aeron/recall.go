package aeron

import "strings"

// senderPositionType is the driver's counter of how far a network publication has been sent.
const senderPositionType = 2

// Recall copies the stream's frames from a position to its end. A driver wipes what lies more than a term behind
// its sender, so the copy may start later, and then not always at a frame. An IPC or closed publication gives nothing.
func (p *Publication) Recall(from int64) (start int64, frames []byte) {
	if strings.HasPrefix(p.info.Channel, "aeron:ipc") || !p.enter() {
		return p.Position(), nil
	}
	defer p.state.Add(-oneCall)
	end := p.log.tail()
	start = min(max(from, p.oldestKept(), 0), end)
	frames = make([]byte, end-start)
	for at := 0; at < len(frames); {
		at += copy(frames[at:], p.log.from(start+int64(at)))
	}
	// The sender may have moved on during the copy.
	wiped := min(max(p.oldestKept(), start), end) - start
	return start + wiped, frames[wiped:]
}

func (p *Publication) oldestKept() int64 {
	// The tail is never behind the sender, so it stands in where a shared log's counter has another's id.
	sent, counters := p.log.tail(), p.client.Counters()
	for counter := range counters.OfType(senderPositionType) {
		if counter.RegistrationID != p.registrationID {
			continue
		}
		if value, live := counters.Value(counter.ID, counter.RegistrationID); live {
			sent = value
		}
	}
	return sent - int64(p.log.termLength)
}
