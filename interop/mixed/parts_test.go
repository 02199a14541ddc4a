package mixed

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/mixed/tally"
)

func TestMixedPartsEachLeadAndRestore(t *testing.T) {
	t.Parallel()
	s := startSite(t, goServiceUnderJava, javaServiceUnderGo, skeinOnJavaDriver)
	sessions := s.progress().sessions
	s.snapshot()
	s.rotate()
	for _, m := range s.members {
		require.Positive(t, m.origin().position, "member %d did not start from the snapshot", m.id)
	}
	require.Equal(t, sessions, s.progress().sessions, "the session ended: %v", s.progress().ended)

	packed := s.pack()
	s.members[0].kind, s.members[1].kind = javaServiceUnderGo, goServiceUnderJava
	s.unpack(packed)
}

func TestClientsDoNotNoticeAHandoverBetweenServicesInOtherProcesses(t *testing.T) {
	t.Parallel()
	goServiceUnderGo := func(m *member) []*testenv.Process {
		return []*testenv.Process{m.startGo("--external-services"), m.startGo("--external-module")}
	}
	s := newSite(t, javaServiceUnderGo, goServiceUnderGo)
	s.start(s.members, patient, harness.Properties{"aeron.cluster.election.timeout": "5s"})
	for range 4 {
		from := s.leader()
		from.awaitCounter("a neutral toggle", clusterenv.CounterNodeToggle, func(counters *aeron.Counters, c aeron.CounterInfo) bool {
			return counters.CompareAndSet(c.ID, c.RegistrationID, toggleNeutral, clusterenv.TransferToggle+consensus.AnyMember)
		})
		s.await("another leader", func(tally.State) bool { return s.leader() != from })
		s.agree()
	}
	require.Zero(t, s.progress().doubts)
	require.Equal(t, 1, s.progress().sessions)
	require.NotContains(t, s.members[0].service().Output(), "invalid ack request")
}

func TestAFailedSnapshotIsAcknowledgedAndNeverUsed(t *testing.T) {
	t.Parallel()
	s := startSite(t, goServiceUnderJava, javaServiceUnderGo)
	s.snapshot()
	s.set(tally.Spoil, 1)
	s.leader().toggle(toggleSnapshot)
	for _, m := range s.members {
		m.await("the snapshot to fail", func() bool { return m.printed("tally spoiled") })
	}
	s.agree()

	good := events(s.members[0].service(), "snapshot")[0]
	for _, m := range s.members {
		require.EqualValues(t, 1, m.awaitValue("the snapshot count", clusterenv.CounterSnapshots, atLeast(0)))
		m.kill()
	}
	s.start(s.members)
	for _, m := range s.members {
		require.Equal(t, good.view, m.origin(), "member %d", m.id)
	}
}

// secondOfTwo makes the tally service 1, behind a silent echo, so that its messages and snapshots carry an id.
func secondOfTwo(parts kind) kind {
	return func(m *member) []*testenv.Process {
		m.properties["aeron.cluster.service.count"] = "2"
		echo := testenv.Start(m.t, append(
			[]string{testenv.Binary(m.t, "./examples/echo"), "--external-module", "--dir", m.dir, "-Daeron.cluster.service.responder=false"},
			testenv.Defines(m.properties)...)...)
		m.properties["aeron.cluster.service.id"] = "1"
		return append([]*testenv.Process{echo}, parts(m)...)
	}
}

func TestTwoServicesShareEitherModule(t *testing.T) {
	t.Parallel()
	s := startSite(t, secondOfTwo(goServiceUnderJava), secondOfTwo(javaServiceUnderGo))
	packed := s.pack()
	s.members[0].kind, s.members[1].kind = s.members[1].kind, s.members[0].kind
	s.unpack(packed)
}

func TestMixedPartsRunAsAClusterOfOne(t *testing.T) {
	t.Parallel()
	s := startSite(t, skein)
	only := s.members[0]
	for _, next := range []kind{goServiceUnderJava, javaServiceUnderGo, skeinOnJavaDriver} {
		packed := s.pack()
		only.kind = next
		s.unpack(packed)
		only.kill()
		s.start(s.members)
	}
}

func TestAGoServiceRestartsInOneProcessUnderJava(t *testing.T) {
	t.Parallel()
	var service *cluster.Member
	s := newSite(t, func(m *member) []*testenv.Process {
		module := m.startJava("module")
		var err error
		service, err = cluster.Start(testenv.Context(t), cluster.Config{
			Service: &tally.Service{Out: io.Discard}, ExternalModule: true, Dir: m.dir, AeronDir: m.aeronDir(), Logger: testenv.Logger(t),
		})
		require.NoError(t, err)
		started := service
		t.Cleanup(func() { _ = started.Close() }) // Its module may have gone first.
		return []*testenv.Process{module}
	})
	only := s.members[0]
	serve := func() {
		only.start()
		s.reconnect()
		s.advance()
	}
	serve()
	only.toggle(toggleShutdown)
	only.awaitExit()
	require.NoError(t, service.Close())
	serve()

	// Java asks for an acknowledgement only when it starts from exported state, so the test asks in its place.
	const control, serviceStream, moduleStream = "aeron:ipc", 104, 105
	client := only.attach()
	defer client.Close()
	acks, err := client.AddSubscription(testenv.Context(t), control, moduleStream)
	require.NoError(t, err)
	requests, err := client.AddPublication(testenv.Context(t), control, serviceStream)
	require.NoError(t, err)
	position := only.awaitValue("its commit", clusterenv.CounterCommitPosition, atLeast(0))
	only.await("the control streams", func() bool { return acks.IsConnected() && requests.IsConnected() })
	_, err = requests.Offer((&clustermsg.RequestServiceAck{LogPosition: position}).Append(nil))
	require.NoError(t, err)
	var ack clustermsg.ServiceAck
	only.await("the acknowledgement", func() bool {
		acks.Poll(func(message []byte, _ aeron.Header) { _, _ = ack.Decode(message) }, 100) // Timers' requests do not decode.
		return ack.LogPosition >= position
	})
}
