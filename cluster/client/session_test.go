package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
)

// javaCluster is a cluster of stock Java members that lets in guests and the administrator.
type javaCluster struct{ *harness.Cluster }

func startJava(t *testing.T, members int, properties harness.Properties) javaCluster {
	kinds := make([]harness.Kind, members)
	for i := range kinds {
		kinds[i] = harnesstest.Java(properties, harness.Properties{
			"peer.authenticate": "true", "aeron.cluster.ingress.ipc.allowed": "true", "aeron.cluster.max.sessions": "50",
		})
	}
	return javaCluster{harnesstest.Start(t, kinds...)}
}

func (c javaCluster) guest() client.Config {
	return client.Config{Endpoints: c.Ingress(), Credentials: []byte("guest"), ConnectTimeout: testenv.Patience}
}

func (c javaCluster) admin(password string) client.Config {
	cfg := c.guest()
	cfg.Credentials = []byte("admin")
	cfg.OnChallenge = func(challenge []byte) ([]byte, error) {
		if string(challenge) != "password?" {
			return nil, fmt.Errorf("unexpected challenge %q", challenge)
		}
		return []byte(password), nil
	}
	return cfg
}

func (c javaCluster) awaitOutput(t *testing.T, id int, text string) {
	t.Helper()
	member := c.Member(id)
	require.NoError(t, member.Await(harnesstest.Context(t), text, func() bool { return strings.Contains(member.Tail(1000), text) }))
}

func open(t *testing.T, cfg client.Config) *client.Session {
	t.Helper()
	s, err := client.Open(harnesstest.Context(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assertClosed(t, s.Close()) })
	return s
}

// pollUntil allocates nothing itself.
func pollUntil(t *testing.T, s *client.Session, handler func(client.Message) client.Action, done func() bool) {
	for deadline := time.Now().Add(testenv.Patience); !done(); {
		work, err := s.ControlledPoll(handler)
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("polling ended with error %v", err)
		}
		if work == 0 {
			s.Wait(time.Millisecond)
		}
	}
}

func requireEcho(t *testing.T, s *client.Session, want []byte, send func() error) {
	t.Helper()
	pollUntil(t, s, nil, func() bool {
		err := send()
		if !errors.Is(err, client.ErrRetry) {
			require.NoError(t, err)
		}
		return err == nil
	})
	var got []client.Message
	pollUntil(t, s, func(m client.Message) client.Action {
		got = append(got, client.Message{Data: bytes.Clone(m.Data), Timestamp: m.Timestamp})
		return client.Continue
	}, func() bool { return len(got) > 0 })
	require.Len(t, got, 1)
	require.Equal(t, want, got[0].Data)
	require.WithinDuration(t, time.Now(), time.UnixMilli(got[0].Timestamp), time.Hour)
}

func requireHello(t *testing.T, s *client.Session) {
	t.Helper()
	requireEcho(t, s, []byte("hello"), func() error { return s.Offer([]byte("hello")) })
}

func TestOneJavaMember(t *testing.T) {
	cluster := startJava(t, 1, harness.Properties{"aeron.cluster.session.timeout": "3s"})
	for _, test := range []struct {
		name string
		run  func(*testing.T, javaCluster)
	}{
		{"every form of send is echoed", testSends},
		{"other drivers and IPC", testOtherDrivers},
		{"credentials and snapshots", testCredentials},
		{"a handler may abort, offer and close", testHandlers},
		{"nothing is allocated for a message", testAllocations},
		{"goroutines share a client", testConcurrentUse},
		{"a full queue holds back the sender", testBackPressure},
		{"only a live application keeps its session", testKeepAlives},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, cluster) })
	}
}

func testSends(t *testing.T, cluster javaCluster) {
	s := open(t, cluster.guest())
	long := bytes.Repeat([]byte("0123456789"), 2000)
	for _, message := range [][]byte{{}, long[:1344], long[:1345], long} {
		requireEcho(t, s, message, func() error { return s.Offer(message) })
	}
	requireEcho(t, s, long, func() error { return s.OfferParts(long[:1], nil, long[1:5000], long[5000:]) })
	require.ErrorIs(t, s.Offer(make([]byte, 17<<20)), client.ErrTooLong)
	_, err := s.Claim(100)
	require.NoError(t, err)
	s.Abort()
	requireEcho(t, s, long[:100], func() error {
		claim, err := s.Claim(100)
		copy(claim, long)
		s.Commit()
		return err
	})

	require.NoError(t, s.Close())
	cluster.awaitOutput(t, 0, fmt.Sprintf("closed session=%d reason=CLIENT_ACTION", s.ID()))
	require.ErrorIs(t, s.Offer(long), client.ErrClosed)
	_, err = s.Poll(nil)
	require.ErrorIs(t, err, client.ErrClosed)
}

func testOtherDrivers(t *testing.T, cluster javaCluster) {
	ipc := cluster.guest()
	ipc.Endpoints, ipc.IngressChannel, ipc.AeronDir = "", "aeron:ipc", cluster.AeronDir(0)
	first, second := open(t, ipc), open(t, ipc)
	requireHello(t, first)
	requireEcho(t, second, []byte("mine"), func() error { return second.Offer([]byte("mine")) })
	require.NoError(t, first.Close())

	shared, err := aeron.Connect(harnesstest.Context(t), aeron.Config{Dir: testenv.EmbeddedDriver(t).Dir()})
	require.NoError(t, err)
	defer shared.Close()
	cfg := cluster.guest()
	cfg.Aeron, cfg.SharedIngress = shared, true
	first, second = open(t, cfg), open(t, cfg)
	require.NoError(t, first.Close())
	requireHello(t, second)

	require.NoError(t, shared.Close())
	require.ErrorIs(t, second.Offer(nil), aeron.ErrClientClosed)
}

func testCredentials(t *testing.T, cluster javaCluster) {
	ctx := harnesstest.Context(t)
	_, err := client.Connect(ctx, cluster.admin("guess"))
	require.ErrorContains(t, err, "AUTHENTICATION_REJECTED: session failed authentication")

	refusal, refused := errors.AsType[*client.ClusterError](connect(t, cluster.guest()).Snapshot(ctx))
	require.True(t, refused)
	require.Equal(t, "UNAUTHORISED_ACCESS", refusal.Code)

	require.NoError(t, connect(t, cluster.admin("secret")).Snapshot(ctx))
	cluster.awaitOutput(t, 0, "took snapshot")
}

func testHandlers(t *testing.T, cluster javaCluster) {
	s := open(t, cluster.guest())
	require.NoError(t, s.Offer([]byte("a")))
	var seen string
	handler := func(m client.Message) client.Action {
		switch seen += string(m.Data); seen {
		case "a":
			return client.Abort
		case "aa":
			_, err := s.Poll(nil)
			require.ErrorContains(t, err, "must not poll")
			require.NoError(t, s.Offer([]byte("b")))
		default:
			require.NoError(t, s.Close())
		}
		return client.Continue
	}
	var err error
	for ctx := harnesstest.Context(t); err == nil && ctx.Err() == nil; s.Wait(time.Millisecond) {
		_, err = s.ControlledPoll(handler)
	}
	require.ErrorIs(t, err, client.ErrClosed)
	require.Equal(t, "aab", seen)
	cluster.awaitOutput(t, 0, fmt.Sprintf("closed session=%d reason=CLIENT_ACTION", s.ID()))
}

func testAllocations(t *testing.T, cluster javaCluster) {
	s := open(t, cluster.guest())
	message, waiting := make([]byte, 3000), 0
	handler := func(client.Message) client.Action { waiting--; return client.Continue }
	require.Zero(t, testing.AllocsPerRun(100, func() {
		pollUntil(t, s, handler, func() bool { return s.OfferParts(message[:8], message[8:]) == nil })
		waiting++
		pollUntil(t, s, handler, func() bool { return waiting == 0 })
	}))

	c, ctx := connect(t, cluster.guest()), harnesstest.Context(t)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		if err := c.Send(ctx, message); err != nil {
			t.Fatal(err)
		}
		if _, err := c.Receive(ctx, message); err != nil {
			t.Fatal(err)
		}
	}))
}

func TestOpenGivesUpWithItsContextOrItsTimeout(t *testing.T) {
	cfg := client.Config{Endpoints: "0=" + testenv.Endpoint(t)}
	cfg.Driver.Dir = testenv.ShmDir(t) + "/driver"
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := client.Open(ctx, cfg)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	cfg.ConnectTimeout = 100 * time.Millisecond
	_, err = client.Open(t.Context(), cfg)
	require.ErrorIs(t, err, client.ErrConnectTimeout)
	require.ErrorContains(t, err, "is not listening")
	require.NoDirExists(t, cfg.Driver.Dir)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]client.Config{
		"no cluster address":            {},
		"needs the member's own driver": {IngressChannel: "aeron:ipc"},
		"choose one":                    {Endpoints: "0=127.0.0.1:1", Aeron: new(aeron.Client), AeronDir: "dir"},
	} {
		_, err := client.Open(t.Context(), cfg)
		require.ErrorContains(t, err, want)
	}
}
