package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

func TestThreeProcessesServeTheCommandLineThroughTheLossOfTheirLeader(t *testing.T) {
	kv := testenv.Binary(t, "./examples/kv")
	var list, ingress []string
	for id := range 3 {
		at := func() string { return testenv.Endpoint(t) }
		ingress = append(ingress, fmt.Sprint(id, "=", at()))
		list = append(list, strings.Join([]string{strings.Replace(ingress[id], "=", ",", 1), at(), at(), at(), at()}, ","))
	}
	var members []*testenv.Process
	for id := range list {
		members = append(members, testenv.Start(t, kv, "--id", fmt.Sprint(id), "--members", strings.Join(list, "|"), "--dir", t.TempDir(),
			"-Daeron.dir="+testenv.ShmDir(t)+"/driver", "-Daeron.term.buffer.length=256k"))
	}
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
}
