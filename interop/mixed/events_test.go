package mixed

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/mixed/tally"
)

// event is a line that a tally service printed.
type event struct {
	name string
	view
}

// view is what a service knows at one position in the log.
type view struct {
	position int64
	state    tally.State
	// sessions lists the ids of those that are open.
	sessions string
}

func events(process *testenv.Process, name string) []event {
	var found []event
	for _, line := range process.Lines() {
		if e, ok := parseEvent(line); ok && e.name == name {
			found = append(found, e)
		}
	}
	return found
}

func parseEvent(line string) (e event, ok bool) {
	var state []byte
	if _, err := fmt.Sscanf(line, "tally %s %d %x", &e.name, &e.position, &state); err != nil {
		return e, false
	}
	e.sessions = strings.Join(strings.Fields(line)[4:], " ")
	_, err := binary.Decode(state, binary.LittleEndian, &e.state)
	return e, err == nil
}

// origin is what the running service started from.
func (m *member) origin() view {
	m.t.Helper()
	started := events(m.service(), "start")
	require.Len(m.t, started, 1)
	return started[0].view
}
