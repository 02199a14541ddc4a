package clustersim

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
)

// impossible lists the messages of member sender that would be sound but for one term or position.
func (s *scene) impossible(sender int) (messages [][]byte) {
	for _, kind := range memberKinds() {
		var marks []reflect.Value
		for field, value := range reflect.ValueOf(kind).Elem().Fields() {
			switch {
			case strings.HasSuffix(field.Name, "MemberID"):
				value.SetInt(int64(sender))
			case strings.HasSuffix(field.Name, "TermID"):
				value.SetInt(s.first.status.Term)
				marks = append(marks, value)
			case strings.HasSuffix(field.Name, "Position"):
				value.SetInt(s.first.status.AppendPosition)
				marks = append(marks, value)
			}
		}
		for _, mark := range marks {
			sound := mark.Int()
			for _, absurd := range []int64{1<<20 + 1, 1 << 62, math.MaxInt64, -32, math.MinInt64 + 32} {
				mark.SetInt(absurd)
				messages = append(messages, kind.Append(nil))
			}
			mark.SetInt(sound)
		}
	}
	return messages
}

func TestImpossibleTermsAndPositionsFromAMembersHostAreIgnored(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		var babblers []babbler
		for _, m := range s.list {
			babblers = append(babblers, s.babbler(s.others(s.first)[0].Host, toEndpoint(m.Consensus), 108))
		}
		all := slices.Concat(s.impossible(0), s.impossible(1), s.impossible(2))
		s.undisturbed(1, func() {
			for _, message := range all {
				for _, b := range babblers {
					b.say(message)
				}
			}
		})

		s.first.Crash()
		babblers = slices.Delete(babblers, s.first.id, s.first.id+1)
		for _, m := range s.others(s.first) {
			// These are waiting to be read at each step of the election.
			m.onState = func(consensus.ElectionState) {
				for range 50 {
					_, _ = babblers[s.Rand.IntN(2)].pub.Offer(all[s.Rand.IntN(len(all))], nil) // A full stream has enough of them.
				}
			}
		}
		require.Less(s.t, s.awaitLeader(s.first).status.Term, int64(10))
	})
}

func TestAStrayProgramOnAMembersDriverDisturbsNeitherModuleNorArchive(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		babblers, numbers := []babbler{s.babbler(s.first.Host, "aeron:ipc", 105), s.babbler(s.first.Host, "aeron:ipc", 10)}, s.absurdNumbers()
		s.undisturbed(20, func() {
			for range 50 {
				for _, b := range babblers {
					b.babble(everyKind(), numbers)
				}
			}
		})
	})
}
