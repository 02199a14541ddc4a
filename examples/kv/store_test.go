package main

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/clustertest"
)

func do(t *testing.T, c *clustertest.Client, r request) (answer reply) {
	t.Helper()
	data, err := json.Marshal(r)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(c.Call(data), &answer))
	return answer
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
		{request{Verb: "add", Value: "b"}, reply{"a", "already exists"}},
		{request{Verb: "cas", Old: "b", Value: "c"}, reply{"a", "the value differs"}},
		{request{Verb: "cas", Old: "a", Value: "c"}, reply{Value: "a"}},
		{request{Verb: "set", Value: "d"}, reply{Value: "c"}},
		{request{Verb: "set", TTL: -1}, reply{"d", "the time to live is -1ns, but must not be negative"}},
		{request{Verb: "eat"}, reply{"d", `unknown verb "eat"`}},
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
	for _, c := range []*clustertest.Client{a, b} {
		c.Send([]byte(`{"Verb": "cas", "Key": "lock", "Old": "free", "Value": "taken"}`))
	}
	assert.ElementsMatch(t, []string{`{"Value":"free","Error":""}`, `{"Value":"taken","Error":"the value differs"}`},
		[]string{string(a.Receive()), string(b.Receive())})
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
