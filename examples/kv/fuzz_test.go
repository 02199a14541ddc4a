package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/clustertest"
)

// FuzzRequests takes one message on each line.
func FuzzRequests(f *testing.F) {
	for _, lines := range []string{
		`{"Verb":"set","Key":"\ud800<","Value":"\u0000","TTL":9223372036854775807}`,
		"{\"Verb\":\"hello\"}\n{\"Verb\":\"add\",\"Key\":\"\xff\",\"Client\":-1,\"Number\":9223372036854775807}",
		"\nnull\n[[[[\n{\"TTL\":1e99}\n{\"Verb\":\"set\"}",
	} {
		f.Add([]byte(lines))
	}
	f.Fuzz(func(t *testing.T, lines []byte) {
		cluster := clustertest.Start(t, clustertest.Config{Members: 1}, newStore)
		c := cluster.Connect()
		for message := range bytes.SplitSeq(lines[:min(len(lines), 1000)], []byte("\n")) {
			require.NoError(t, json.Unmarshal(c.Call(message), new(reply)))
		}
		cluster.Snapshot()
		before := cluster.Members[0].Service
		cluster.Restart()
		for key, e := range before.entries {
			if e.Timer == 0 || e.Expires.After(cluster.Now()) {
				require.Equal(t, e, cluster.Members[0].Service.entries[key])
			}
		}
	})
}
