package clustertest_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/clustertest"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
)

func counts(c *clustertest.Cluster[*counter]) (counts []int) {
	for _, m := range c.Members {
		counts = append(counts, m.Service.count)
	}
	return counts
}

func TestEachWayOfLosingTheLeaderKeepsEveryReply(t *testing.T) {
	type member = clustertest.Member[*counter]
	for seed := range uint64(3) {
		c := clustertest.Start(t, clustertest.Config{Seed: seed}, newCounter)
		client := c.Connect()
		for i, lose := range []func(*member){(*member).Kill, (*member).Stop, (*member).PowerCut} {
			leader := c.Leader()
			lose(leader)
			assert.False(t, leader.Running())
			assert.Equal(t, fmt.Sprint(i+1), string(client.Call(nil)))
			assert.NotSame(t, leader, c.Leader())
			leader.Start()
			c.Settle()
			assert.Equal(t, []int{i + 1, i + 1, i + 1}, counts(c))
		}
	}
}

func TestAMinorityStandsStillUntilThePartitionHeals(t *testing.T) {
	c := clustertest.Start(t, clustertest.Config{Members: 5}, newCounter)
	client := c.Connect()
	leader, follower := c.Leader(), c.Followers()[0]
	c.Partition(leader, follower)
	assert.Equal(t, "1", string(client.Call(nil)))
	c.Snapshot()
	assert.Zero(t, leader.Service.count+follower.Service.count)

	c.Heal()
	c.Settle()
	assert.Equal(t, []int{1, 1, 1, 1, 1}, counts(c))
}

func TestRestartMakesNewServicesFromSnapshotAndLog(t *testing.T) {
	c := clustertest.Start(t, clustertest.Config{Members: 1}, newCounter)
	client := c.Connect()
	client.Call(nil)
	c.Members[0].Service.count += 100 // Only a snapshot can carry this over.
	c.Snapshot()
	client.Call(make([]byte, 100<<10))
	before := c.Members[0].Service
	c.Restart()
	assert.NotSame(t, before, c.Members[0].Service)
	assert.Equal(t, "103", string(c.Connect().Call(nil)))
	c.Await("the old session to end", func() bool { return client.Err() != nil })
}

func TestASeedDecidesTheWholeRun(t *testing.T) {
	run := func(seed uint64) string {
		c := clustertest.Start(t, clustertest.Config{Seed: seed}, newCounter)
		c.Leader().Kill()
		c.Connect().Call(nil)
		return c.Log()
	}
	first := run(1)
	assert.Equal(t, first, run(1))
	assert.NotEqual(t, first, run(2))
}

func TestAdvanceMovesTheClockAndKeepsSessionsAlive(t *testing.T) {
	c := clustertest.New(t, newCounter)
	client, start := c.Connect(), c.Now()
	client.Send(nil)
	c.Advance(time.Minute)
	assert.WithinDuration(t, start.Add(time.Minute), c.Now(), time.Second)
	assert.Equal(t, 1, client.Pending())
	assert.NoError(t, client.Err())
}

func TestLoginReturnsARefusal(t *testing.T) {
	c := clustertest.Start(t, clustertest.Config{Consensus: consensus.Config{
		Authenticator: consensus.AuthenticatorFunc(func(a consensus.Attempt) (consensus.Verdict, error) {
			if string(a.Credentials) != "friend" {
				return consensus.Verdict{}, errors.New("a stranger")
			}
			return consensus.Verdict{}, nil
		}),
	}}, newCounter)
	_, err := c.Login([]byte("foe"), nil)
	assert.ErrorContains(t, err, "AUTHENTICATION_REJECTED")
	client, err := c.Login([]byte("friend"), nil)
	require.NoError(t, err)
	assert.Equal(t, "1", string(client.Call(nil)))
}

type fatality string

// mortalT turns the end of a test into a panic that another can catch.
type mortalT struct{ *testing.T }

func (mortalT) Fatalf(format string, args ...any) { panic(fatality(fmt.Sprintf(format, args...))) }

type fragile struct{ counter }

func (*fragile) Apply(*service.Cluster, *service.Message) error { panic("a bug") }

func TestWhatCannotFinishFailsTheTestWithTheCause(t *testing.T) {
	for want, run := range map[string]func(t clustertest.T){
		"Members is 16, but must be from 1 to 15": func(t clustertest.T) { clustertest.Start(t, clustertest.Config{Members: 16}, newCounter) },
		"aeron.cluster.max.sessions is -1": func(t clustertest.T) {
			clustertest.Start(t, clustertest.Config{Consensus: consensus.Config{MaxSessions: -1}}, newCounter)
		},
		"the service panicked at log position": func(t clustertest.T) {
			clustertest.New(t, func() *fragile { return new(fragile) }).Connect().Call(nil)
		},
		"message is too long": func(t clustertest.T) { clustertest.New(t, newCounter).Connect().Send(make([]byte, 1<<20)) },
		"waiting for a leader": func(t clustertest.T) {
			c := clustertest.New(t, newCounter)
			c.Members[0].Kill()
			c.Members[1].Kill()
			c.Leader()
		},
	} {
		t.Run(want, func(t *testing.T) {
			defer func() { assert.Contains(t, recover(), want) }()
			run(mortalT{t})
		})
	}
}

func TestAMemberBehindAPurgeRejoinsWithANewService(t *testing.T) {
	c := clustertest.Start(t, clustertest.Config{Consensus: consensus.Config{RetainSnapshots: 1}}, newCounter)
	client, leader := c.Connect(), c.Leader()
	behind := c.Members[(leader.ID+1)%len(c.Members)]
	behind.Kill()
	c.Advance(11 * time.Second)
	for leader.Status().LogStart == 0 {
		client.Call(make([]byte, 30_000))
		c.Snapshot()
		c.Advance(300 * time.Millisecond)
	}
	behind.Start()
	c.Settle()
	assert.Positive(t, behind.Status().LogStart)
	assert.Equal(t, leader.Service, behind.Service)
}
