package backup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/props"
)

func TestEndpointsAndADirectoryAreEnough(t *testing.T) {
	for _, endpoints := range []string{"127.0.0.1:2, 127.0.0.1:7,", "0,h:1,127.0.0.1:2,h:3,h:4,h:5|1,h:6,127.0.0.1:7,h:8,h:9,h:10|"} {
		p, err := newPlan(Config{Endpoints: endpoints, Dir: "/data"}, props.New(nil))
		require.NoError(t, err)
		assert.Equal(t, []string{"127.0.0.1:2", "127.0.0.1:7"}, p.agent.Endpoints)
		listen := p.agent.Answers.Get(channel.Endpoint)
		assert.Regexp(t, `^127\.0\.0\.1:[1-9]`, listen)
		assert.Equal(t, listen, p.agent.Replays.Get(channel.Endpoint))
		assert.Equal(t, listen, p.agent.ArchiveAnswers.Get(channel.Endpoint))
		assert.False(t, p.archive.Unsynced)
		assert.Empty(t, p.archive.ControlChannel, "nobody can reach the copy over the network")
	}
}

func TestTakesJavasProperties(t *testing.T) {
	p, err := newPlan(Config{}, props.New(map[string]string{
		"aeron.cluster.consensus.endpoints": "a:1,b:2", "aeron.cluster.dir": "/c", "aeron.archive.dir": "/a",
		"aeron.cluster.consensus.channel":        "aeron:udp?endpoint=127.0.0.1:7001",
		"aeron.cluster.backup.catchup.endpoint":  "127.0.0.1:7002",
		"aeron.cluster.backup.catchup.channel":   "aeron:udp?cc=cubic",
		"aeron.archive.control.response.channel": "aeron:udp?endpoint=localhost:0",
		"aeron.cluster.backup.interval":          "3600s",
		"aeron.cluster.backup.source.type":       "FOLLOWER",
		"cluster.backup.initial.replay.start":    "LATEST_SNAPSHOT",
	}))
	require.NoError(t, err)
	a := p.agent
	assert.Equal(t, []any{"/c", "/a", time.Hour, Follower, true}, []any{p.dir, a.ArchiveDir, a.Interval, a.Source, a.FromSnapshot})
	assert.Equal(t, "127.0.0.1:7001", a.Answers.Get(channel.Endpoint))
	assert.Equal(t, "aeron:udp?cc=cubic|endpoint=127.0.0.1:7002", a.Replays.String())
	assert.Regexp(t, `^localhost:[1-9]`, a.ArchiveAnswers.Get(channel.Endpoint))
}

func TestRefusesBadSettingsByName(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"--endpoints":                       func(c *Config) { c.Endpoints = "" },
		"--dir":                             func(c *Config) { c.Dir = "" },
		`endpoint "nowhere"`:                func(c *Config) { c.Endpoints = "nowhere" },
		`endpoint "h|mtu=1:9"`:              func(c *Config) { c.Endpoints = "h|mtu=1:9" },
		`endpoint "0.0.0.0:9"`:              func(c *Config) { c.Listen = "0.0.0.0:9" },
		"ANY, LEADER or FOLLOWER":           func(c *Config) { c.Source = "BEST" },
		"aeron.cluster.backup.interval":     func(c *Config) { c.Interval = -1 },
		"aeron.cluster.consensus.channel":   func(c *Config) { c.Properties = map[string]string{"aeron.cluster.consensus.channel": "aeron:ipc"} },
		"aeron.archive.dir.delete.on.start": func(c *Config) { c.Properties = map[string]string{"aeron.archive.dir.delete.on.start": "true"} },
	} {
		cfg := Config{Endpoints: "127.0.0.1:9", Dir: t.TempDir()}
		change(&cfg)
		_, err := newPlan(cfg, props.New(cfg.Properties))
		assert.ErrorContains(t, err, want)
	}
}
