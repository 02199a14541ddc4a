package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
)

func TestThreeProcessesServeTheCommandLineThroughTheLossOfTheirLeaderAndARestart(t *testing.T) {
	kv := testenv.Binary(t, "./examples/kv")
	var list, ingress []string
	for id := range 3 {
		at := func() string { return testenv.Endpoint(t) }
		ingress = append(ingress, fmt.Sprint(id, "=", at()))
		list = append(list, strings.Join([]string{strings.Replace(ingress[id], "=", ",", 1), at(), at(), at(), at()}, ","))
	}
	dir, shm := t.TempDir(), testenv.ShmDir(t)
	members := make([]*testenv.Process, len(list))
	start := func() {
		for id := range members {
			members[id] = testenv.Start(t, kv, "--id", fmt.Sprint(id), "--members", strings.Join(list, "|"), "--dir", fmt.Sprint(dir, "/", id),
				fmt.Sprint("-Daeron.dir=", shm, "/", id), "-Daeron.term.buffer.length=256k")
		}
	}
	start()
	run := func(line string) string {
		args := append(strings.Fields(line), "--ingress", strings.Join(ingress, ","), "--timeout", testenv.Patience.String())
		output, err := exec.Command(kv, args...).CombinedOutput()
		assert.Equal(t, err != nil, strings.HasPrefix(string(output), "kv: "), "%s: %v: %s", line, err, output)
		return string(output)
	}

	assert.Empty(t, run("set colour red"))
	assert.Empty(t, run("set brief x --ttl 1ms"))
	assert.Equal(t, "kv: \"colour\": the value differs\n", run("cas colour green blue"))
	assert.Contains(t, run("cas colour"), "cas takes 3 arguments")
	for _, m := range members {
		if strings.Contains(m.AwaitLine("serving"), "role=leader") {
			require.NoError(t, m.Stop())
			break
		}
	}
	assert.Empty(t, run("cas colour red blue"))
	assert.Equal(t, "blue\n", run("get colour"))
	assert.Equal(t, "kv: \"brief\": not found\n", run("get brief"))

	// A request that is repeated across a restart runs once: a second run would find the key.
	ctx := testenv.Context(t)
	c, err := client.Connect(ctx, client.Config{Endpoints: strings.Join(ingress, ","), Reconnect: true})
	require.NoError(t, err)
	defer c.Close()
	welcome, err := ask(ctx, c, request{Verb: "hello"})
	require.NoError(t, err)
	add := request{Client: welcome.Client, Number: 1, Verb: "add", Key: "order", Value: "1"}
	first, err := ask(ctx, c, add)
	require.NoError(t, err)
	for _, m := range members {
		m.Kill()
	}
	start()
	again, err := ask(ctx, c, add)
	require.NoError(t, err)
	assert.Equal(t, reply{Client: add.Client, Number: 1}, first)
	assert.Equal(t, first, again)
}
