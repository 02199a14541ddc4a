package clustersim

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simdisk"
)

// scene is a cluster that is serving one user.
type scene struct {
	*cluster
	first *member
	user  *user
}

// play runs a scenario on a few seeds, and then checks the healed cluster.
func play(t *testing.T, members int, adjust func(*setup), scenario func(*scene)) {
	forSeeds(t, 5, func(t *testing.T, seed uint64) {
		setup := plainSetup(seed, members)
		if adjust != nil {
			adjust(&setup)
		}
		s := &scene{cluster: newCluster(t, setup)}
		s.user = s.addUser()
		s.user.exchange(request{})
		s.await("every member", s.settled)
		s.first = s.leader()
		scenario(s)
		s.finish()
	})
}

func patientLeaders(s *setup) { s.consensus.HeartbeatTimeout = 10 * time.Second }

// withholdLog keeps the log from some members, whichever way it is sent. Votes and positions still flow.
func (s *scene) withholdLog(from ...*member) {
	s.Network.Drop = func(p *simaeron.Packet) bool {
		return p.Kind == simaeron.Data && p.StreamID == logStream &&
			slices.ContainsFunc(from, func(m *member) bool { return m.Addr == p.To.Addr() })
	}
}

// appendOnly sends a message and waits until holder has recorded it.
func (s *scene) appendOnly(holder *member, r request) {
	before := holder.status.AppendPosition
	s.user.send(r)
	s.await("the message to be recorded", func() bool { return holder.status.AppendPosition > before+int64(r.Length) })
}

func TestAHealthyClusterWarnsOfNothingAndKeepsNothing(t *testing.T) {
	for _, members := range []int{1, 3, 5} {
		t.Run(fmt.Sprint("members=", members), func(t *testing.T) {
			forSeeds(t, 2, func(t *testing.T, seed uint64) {
				var warnings strings.Builder
				setup := plainSetup(seed, members)
				setup.Trace, setup.TraceLevel, setup.termLength = &warnings, slog.LevelWarn, 1<<20
				c := newCluster(t, setup)
				var resources []int
				for range 3 {
					u := c.addUser()
					u.exchange(slices.Repeat([]request{{Length: 3000, Offer: 100, TimerMillis: 50}}, 60)...)
					require.True(t, c.leader().toggle(toggleSnapshot))
					u.stop()
					c.pass(20 * time.Second)
					resources = append(resources, c.leader().Driver().Resources())
				}
				c.finish()
				require.Empty(t, warnings.String())
				require.Len(t, c.oracle.leaders, 1)
				require.Len(t, c.oracle.snapshots, 3*2)
				require.Len(t, slices.Compact(resources), 1)
			})
		})
	}
}

func TestAReturningLeadersLongerLogCommitsNothing(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		s.split(s.first)
		s.appendOnly(s.first, request{Length: 4000})
		s.first.Crash()
		s.Heal()

		second := s.awaitLeader()
		s.await("the client to hear of it", func() bool { return s.user.excused > 0 })
		s.user.exchange(request{})
		s.withholdLog(s.others(second)...)
		committed, replies := second.status.CommitPosition, s.user.replies
		s.appendOnly(second, request{Length: 100})
		s.first.start()
		s.await("the old leader to meet the new", func() bool { return s.first.status.LeaderID == second.id })
		s.pass(time.Second)
		require.Equal(s.t, committed, second.status.CommitPosition)
		require.Equal(s.t, replies, s.user.replies)

		second.Crash()
		s.Network.Drop = nil
		s.awaitLeader()
	})
}

func TestARestartedFollowerAppliesOnlyWhatAMajorityHolds(t *testing.T) {
	play(t, 5, patientLeaders, func(s *scene) {
		follower, applied := s.others(s.first)[0], len(s.oracle.history)
		s.split(s.first, follower)
		s.appendOnly(follower, request{Length: 100})
		follower.Crash()
		follower.start()
		s.await("the follower to rejoin", func() bool { return follower.status.Election >= consensus.FollowerReplay })
		s.pass(time.Second)
		require.LessOrEqual(s.t, follower.applied(), applied)
		require.Len(s.t, s.oracle.history, applied)
		s.Heal()
		s.await("the reply", func() bool { return s.user.replies == 2 })
	})
}

func TestANewLeadersSlowServiceCarriesOnWhereItStopped(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		slow, behind := s.others(s.first)[0], s.others(s.first)[1]
		slow.containers[0].Stall(16 * time.Second)
		s.user.exchange(slices.Repeat([]request{{Length: 1000, Offer: 50}}, 10)...)
		s.withholdLog(behind)
		s.user.exchange(request{})
		s.Isolate(s.first.Host)
		s.Network.Drop = nil
		behind.Crash()
		behind.start()
		require.Same(s.t, slow, s.awaitLeader(s.first))
		require.Len(s.t, s.oracle.history, slow.applied())
	})
}

func TestACommitBetweenTwoFragmentsSplitsNoEntry(t *testing.T) {
	for name, send := range map[string]func(*scene){
		"client message":  func(s *scene) { s.user.send(request{Length: 3000}) },
		"service message": func(s *scene) { s.user.send(request{Offer: 3000}) },
		"session opening": func(s *scene) { s.addUser() },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(s *setup) { s.consensus.Authenticator = longPrincipals }, func(s *scene) {
				cut := int64(-1)
				s.Network.Drop = func(p *simaeron.Packet) bool {
					if p.Kind != simaeron.Data || p.StreamID != logStream || p.From.Addr() != s.first.Addr {
						return false
					}
					if cut < 0 && frame.Frame(p.Frames).Flags()&frame.FlagBegin == 0 {
						cut = p.Position
					}
					return cut >= 0 && p.Position >= cut
				}
				send(s)
				s.await("the followers to commit a first fragment", func() bool {
					return !slices.ContainsFunc(s.others(s.first), func(m *member) bool { return m.status.CommitPosition != cut })
				})
				s.split(s.first)
				s.awaitLeader(s.first).toggle(toggleSnapshot)
				s.await("the user to follow", func() bool { return int(s.user.client.LeaderID()) != s.first.id })
				s.user.exchange(request{Length: 3000})
			})
		})
	}
}

func TestADeposedLeaderForgetsAnActionThatWasNeverCommitted(t *testing.T) {
	for name, action := range map[string]int64{"suspend": toggleSuspend, "resume": toggleResume, "snapshot": toggleSnapshot} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, nil, func(s *scene) {
				if action == toggleResume {
					require.True(s.t, s.first.toggle(toggleSuspend))
					s.await("the suspension", func() bool { return s.first.suspended() && s.settled() })
				}
				s.split(s.first)
				before := s.first.status.AppendPosition
				require.True(s.t, s.first.toggle(action))
				s.await("the action to be appended", func() bool { return s.first.status.AppendPosition > before })
				s.awaitLeader(s.first)
				s.Heal()
				s.await("the old leader to follow", s.settled)

				// Its state shows once it leads again.
				for s.awaitLeader() != s.first {
					deposed := s.leader()
					deposed.stop(time.Second)
					s.awaitLeader()
					deposed.start()
					s.await("every member", s.settled)
				}
				require.Equal(s.t, action == toggleResume, s.first.suspended())
				require.Zero(s.t, s.first.status.Snapshots)
			})
		})
	}
}

func TestALogThatEndsInPaddingIsRecovered(t *testing.T) {
	play(t, 1, nil, func(s *scene) {
		m, boundary := s.first, int64(2*s.setup.termLength)
		m.Disk.SetHook(func(op simdisk.Op, name string) error {
			if op == simdisk.OpWrite && strings.Contains(name, segment.Name(0, boundary)) {
				m.Crash()
			}
			return nil
		})
		s.user.send(slices.Repeat([]request{{Length: 5000}}, 30)...)
		s.await("the first write beyond the padding", func() bool { return !m.up() })
		m.Disk.SetHook(nil)
		s.user.stop()
		m.start()
		s.await("recovery", func() bool { return m.status.AppendPosition > 0 })
		require.Equal(s.t, boundary, m.status.AppendPosition)
		s.awaitLeader()
		frames := slices.Collect(segment.Frames(s.oracle.log[:boundary]))
		require.True(s.t, frames[len(frames)-1].IsPadding())
	})
}

func TestACleanStopOfTheLeaderStartsAnElectionAtOnce(t *testing.T) {
	for name, stop := range map[string]func(*member){
		"whole member": func(m *member) { m.stop(time.Second) },
		"module first": func(m *member) {
			m.containers[0].Stall(time.Hour)
			require.NoError(m.cluster.t, m.module.Close())
			m.cluster.After(time.Second, m.Crash)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, patientLeaders, func(s *scene) {
				s.user.send(slices.Repeat([]request{{Length: 500}}, 2000)...)
				s.pass(time.Duration(s.Rand.Int64N(int64(30 * time.Millisecond))))
				stop(s.first)
				stopped := s.Elapsed()
				s.await("a new leader", func() bool { return s.leader() != nil && s.leader() != s.first })
				require.Less(s.t, s.Elapsed()-stopped, 2*time.Second)
				s.pass(time.Second)
			})
		})
	}
}

func TestAVoterDoesNotReturnToTheOldLeader(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		followers, term := s.others(s.first), s.first.status.Term
		for _, m := range followers {
			s.Cut(s.first.Host, m.Host)
			m.onState = func(state consensus.ElectionState) {
				if state == consensus.CandidateBallot {
					m.onState = nil
					s.Cut(m.Host, s.first.Host)
				}
			}
		}
		var voter *member
		s.Network.Drop = func(*simaeron.Packet) bool {
			for _, m := range followers {
				if voter == nil && s.oracle.floors[int32(m.id)] > term {
					voter, m.onState = m, nil
					s.Heal()
					s.split(s.others(s.first, voter)...)
					return true
				}
			}
			return false
		}
		s.await("a vote that is lost", func() bool { return voter != nil })
		require.True(s.t, s.first.serving())
		s.await("the voter to serve again", voter.serving)
		require.Greater(s.t, voter.status.Term, term+1)
	})
}

func TestAnEmptyLogOfAnotherShapeGivesWayToTheLeaders(t *testing.T) {
	forSeeds(t, 5, func(t *testing.T, seed uint64) {
		setup := plainSetup(seed, 3)
		setup.mtuStep, setup.consensus.Bootstrap = 32, true
		c := newCluster(t, setup)
		var first *member
		for _, m := range c.members {
			m.onState = func(state consensus.ElectionState) {
				if state == consensus.LeaderLogReplication && first == nil {
					first = m
					c.Isolate(m.Host)
				}
			}
		}
		leader := c.awaitLeader()
		require.NotSame(t, first, leader)
		c.addUser().exchange(request{Length: 5000})
		c.finish()
	})
}

func TestAServiceThatLosesItsStreamReadsOnFromTheArchive(t *testing.T) {
	play(t, 3, func(s *setup) { s.termLength = 4 << 20 }, func(s *scene) {
		s.user.exchange(slices.Repeat([]request{{Length: 5000}}, 150)...)
		m := s.others(s.first)[0]
		m.Crash()
		m.start()
		s.await("the replay to begin", func() bool { return m.status.Election == consensus.FollowerReplay })
		adding := m.Start().Env("tool").Streams.AddSubscription("aeron:ipc", replayStream)
		s.await("the service to begin", func() bool { return m.applied() > 0 })
		m.containers[0].Stall(5 * time.Second)
		s.pass(time.Second)
		require.Less(s.t, m.applied(), len(s.oracle.history))
		sub, _, err := adding.Poll()
		require.NoError(s.t, err)
		require.NotEmpty(s.t, sub.Images())
		for _, image := range sub.Images() {
			image.Reject("lost")
		}
		sub.Close()
	})
}

func TestAMemberThatCannotRecordLetsTheOthersLead(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.split(s.first)
		s.appendOnly(s.first, request{Length: 100})
		s.first.Disk.SetCapacity(s.first.Disk.Used() + int64(s.setup.termLength))
		s.Heal()
		s.restartAll()
		require.EqualValues(s.t, 2, s.awaitLeader(s.first).status.Term, "it should get one try")
		s.first.Disk.SetCapacity(1 << 30)
	})
}

func TestAWipedMemberDoesNotHelpALaggingOneToLead(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		wiped, lagging := s.others(s.first)[0], s.others(s.first)[1]
		s.withholdLog(lagging)
		s.user.exchange(request{})
		s.first.Crash()
		s.Network.Drop = nil
		wiped.wipe()
		wiped.start()
		s.pass(30 * time.Second)
		require.Nil(s.t, s.leader())
		s.first.start()
		require.Same(s.t, s.first, s.awaitLeader())
	})
}

func TestALeaderGivesUpTheCatchupOfADeadFollower(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		follower := s.others(s.first)[0]
		follower.Crash()
		s.user.exchange(request{})
		follower.start()
		s.await("the catch-up", func() bool { return follower.status.Election == consensus.FollowerCatchupAwait })
		s.Cut(s.first.Host, follower.Host)
		s.pass(100 * time.Millisecond)
		follower.Crash()
		s.pass(30 * time.Second)
		_, before := s.first.counter(clusterenv.CounterModuleErrors)
		s.pass(30 * time.Second)
		_, after := s.first.counter(clusterenv.CounterModuleErrors)
		require.NotZero(s.t, before)
		require.Equal(s.t, before, after)
	})
}

func TestAShutdownStopsEveryMemberAtOneSnapshot(t *testing.T) {
	for name, hinder := range map[string]func(*scene){
		"under load": func(s *scene) {
			s.user.send(slices.Repeat([]request{{Length: 500, Offer: 50, TimerMillis: 500}}, 200)...)
			s.pass(5 * time.Millisecond)
		},
		"with snapshots that outlast the leader": func(s *scene) {
			for _, m := range s.others(s.first) {
				m.snapshotTakes = 20 * time.Second
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, nil, func(s *scene) {
				for _, m := range s.members {
					m.process.OnError = func(err error) { require.ErrorIs(s.t, err, consensus.ErrShutdown) }
				}
				hinder(s)
				require.True(s.t, s.first.toggle(toggleShutdown))
				s.await("every member to stop", func() bool { return !slices.ContainsFunc(s.members, (*member).up) })
				for _, m := range s.members {
					require.EqualValues(s.t, 1, m.status.Snapshots)
					require.Len(s.t, s.oracle.history, m.applied())
					m.PowerCut()
					m.snapshotTakes = 0
				}
			})
		})
	}
}
