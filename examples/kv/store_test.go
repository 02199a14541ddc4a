package main

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/clustertest"
)

func send(t *testing.T, c *clustertest.Client, r request) (answer reply) {
	t.Helper()
	data, err := json.Marshal(r)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(c.Call(data), &answer))
	return answer
}

// do runs r as a new client, and leaves the ids out of the answer.
func do(t *testing.T, c *clustertest.Client, r request) reply {
	t.Helper()
	r.Client, r.Number = hello(t, c), 1
	answer := send(t, c, r)
	return reply{Value: answer.Value, Error: answer.Error}
}

func hello(t *testing.T, c *clustertest.Client) int64 {
	t.Helper()
	return send(t, c, request{Verb: "hello"}).Client
}

func TestEachVerb(t *testing.T) {
	c := clustertest.New(t, newStore).Connect()
	for _, step := range []struct {
		request
		want reply
	}{
		{request{Verb: "get"}, reply{Error: "not found"}},
		{request{Verb: "cas", Value: "a"}, reply{Error: "not found"}},
		{request{Verb: "add", Value: "a"}, reply{}},
		{request{Verb: "add", Value: "b"}, reply{Value: "a", Error: "already exists"}},
		{request{Verb: "cas", Old: "b", Value: "c"}, reply{Value: "a", Error: "the value differs"}},
		{request{Verb: "cas", Old: "a", Value: "c"}, reply{Value: "a"}},
		{request{Verb: "set", Value: "d"}, reply{Value: "c"}},
		{request{Verb: "set", TTL: -1}, reply{Value: "d", Error: "the time to live is -1ns, but must not be negative"}},
		{request{Verb: "eat"}, reply{Value: "d", Error: `unknown verb "eat"`}},
		{request{Verb: "get"}, reply{Value: "d"}},
		{request{Verb: "del"}, reply{Value: "d"}},
		{request{Verb: "del"}, reply{Error: "not found"}},
	} {
		step.Key = "k"
		assert.Equal(t, step.want, do(t, c, step.request), "%+v", step.request)
	}
	assert.Contains(t, string(c.Call([]byte("junk"))), "invalid character")
}

func TestOnlyOneOfTwoRacingClientsWinsACompareAndSet(t *testing.T) {
	cluster := clustertest.New(t, newStore)
	a, b := cluster.Connect(), cluster.Connect()
	do(t, a, request{Verb: "set", Key: "lock", Value: "free"})
	for c, id := range map[*clustertest.Client]int64{a: hello(t, a), b: hello(t, b)} {
		c.Send(fmt.Appendf(nil, `{"Client": %d, "Number": 1, "Verb": "cas", "Key": "lock", "Old": "free", "Value": "taken"}`, id))
	}
	both := string(a.Receive()) + string(b.Receive())
	assert.Contains(t, both, `"Value":"free","Error":""`)
	assert.Contains(t, both, `"Value":"taken","Error":"the value differs"`)
}

func TestARepeatGetsTheFirstAnswerEvenAfterARestart(t *testing.T) {
	cluster := clustertest.New(t, newStore)
	c := cluster.Connect()
	id := hello(t, c)
	add := request{Client: id, Number: 1, Verb: "add", Key: "k", Value: "a"}
	first := reply{Client: id, Number: 1}
	assert.Equal(t, first, send(t, c, add))
	assert.Equal(t, first, send(t, c, add))

	cluster.Snapshot()
	cluster.Restart()
	c = cluster.Connect()
	assert.Equal(t, first, send(t, c, add))
	assert.Equal(t, "a", send(t, c, request{Client: id, Number: 2, Verb: "del", Key: "k"}).Value)
	assert.Equal(t, "stale request", send(t, c, add).Error)
	assert.Equal(t, "not found", do(t, c, request{Verb: "get", Key: "k"}).Error)
}

func TestTheIdlestClientIsForgottenAndThenRefused(t *testing.T) {
	table, runs := callers{}, 0
	run := func() (string, error) { runs++; return "", nil }
	busy, idle := table.admit(1).Client, table.admit(2).Client
	table.once(request{Client: idle, Number: 1}, 3, run)
	table.once(request{Client: busy, Number: 1}, 4, run)
	for i := range int64(maxClients - 1) {
		table.admit(5 + i)
	}
	assert.Len(t, table, maxClients)
	assert.Equal(t, forgotten, table.once(request{Client: idle, Number: 1}, 5000, run).Error)
	assert.Empty(t, table.once(request{Client: busy, Number: 1}, 5001, run).Error)
	assert.Equal(t, 2, runs)
}

func TestRestoreReplacesWhatTheStoreHolds(t *testing.T) {
	used := false
	cluster := clustertest.New(t, func() *store {
		s := newStore()
		if used {
			s.insert(entry{Key: "old", Timer: 1})
			s.callers.admit(1)
		}
		return s
	})
	cluster.Snapshot()
	used = true
	cluster.Restart()
	assert.Equal(t, newStore(), cluster.Leader().Service)
}

func TestExpirySurvivesSnapshotFailoverAndRestart(t *testing.T) {
	cluster := clustertest.New(t, newStore)
	c := cluster.Connect()
	do(t, c, request{Verb: "set", Key: "brief", Value: "1", TTL: time.Minute})
	do(t, c, request{Verb: "set", Key: "kept", Value: "2", TTL: time.Minute})
	cluster.Snapshot()
	cluster.Leader().Kill()
	do(t, c, request{Verb: "set", Key: "kept", Value: "3"})
	cluster.Restart()
	assert.Equal(t, reply{Value: "1"}, do(t, cluster.Connect(), request{Verb: "get", Key: "brief"}))

	cluster.Advance(time.Minute)
	for _, m := range cluster.Members {
		assert.Equal(t, map[string]entry{"kept": {Key: "kept", Value: "3"}}, m.Service.entries)
		assert.Empty(t, m.Service.expiring)
	}
}

// A cluster that is seeded from a snapshot keeps its state, and its log starts again at position 0.
func TestIDsStayUniqueWhenLogPositionsRepeat(t *testing.T) {
	state := newStore()
	for _, key := range []string{"a", "b"} {
		next := state
		cluster := clustertest.Start(t, clustertest.Config{Members: 1}, func() *store { return next })
		do(t, cluster.Connect(), request{Verb: "set", Key: key, TTL: time.Hour})
		cluster.Snapshot()
		next = newStore()
		cluster.Restart()
		state = next
	}
	assert.Len(t, state.callers, 2)
	assert.Len(t, state.expiring, 2)
}
