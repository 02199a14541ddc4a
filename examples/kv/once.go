package main

import (
	"cmp"
	"maps"
	"slices"
)

// maxClients bounds the table of clients. It is part of the state machine, so every member needs the same value.
const maxClients = 1024

// forgotten refuses a client that is not in the table. Whether an earlier copy of its request ran is unknown.
const forgotten = "unknown client"

// caller is what makes a client's request run once, however often it is sent.
type caller struct {
	// Used is the serial of the last request that ran.
	Used int64
	Last reply
}

// callers holds the clients by id.
type callers map[int64]caller

// admit gives a new client its request's serial as an id, and makes room by forgetting the one that has been idle longest.
// No id is given twice and no other request adds one, so a forgotten client's repeat is refused and never runs again.
func (t callers) admit(serial int64) reply {
	if len(t) >= maxClients {
		delete(t, t.byAge()[0].Last.Client)
	}
	t[serial] = caller{Used: serial, Last: reply{Client: serial}}
	return t[serial].Last
}

// once answers a repeat from memory, and calls run for a new request.
func (t callers) once(r request, serial int64, run func() (string, error)) reply {
	answer := reply{Client: r.Client, Number: r.Number}
	switch known, found := t[r.Client]; {
	case !found:
		answer.Error = forgotten
	case r.Number < max(known.Last.Number, 1):
		answer.Error = "stale request"
	case r.Number == known.Last.Number:
		answer = known.Last
	default:
		var err error
		if answer.Value, err = run(); err != nil {
			answer.Error = err.Error()
		}
		t[r.Client] = caller{Used: serial, Last: answer}
	}
	return answer
}

func (t callers) byAge() []caller {
	return slices.SortedFunc(maps.Values(t), func(a, b caller) int { return cmp.Compare(a.Used, b.Used) })
}
