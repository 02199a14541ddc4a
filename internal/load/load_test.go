package load

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
)

func TestPhasesParse(t *testing.T) {
	phases, err := ParsePhases("32:1:0:2", "24-8192:100:5000:0.25")
	require.NoError(t, err)
	require.Equal(t, []Phase{{"32", 32, 32, 1, 0, 2 * time.Second}, {"24-8192", 24, 8192, 100, 5000, 250 * time.Millisecond}}, phases)

	for text, want := range map[string]string{
		"32:1:0":      "3 of the 4 parts",
		"23:1:0:1":    `SIZE is "23": it must be a whole number from 24`,
		"64-32:1:0:1": `the end of SIZE is "32"`,
		"32:0:0:1":    `WINDOW is "0"`,
		"32:1:-1:1":   `RATE is "-1"`,
		"32:1:0:NaN":  `SECONDS is "NaN"`,
	} {
		_, err := ParsePhases(text)
		require.ErrorContains(t, err, want)
	}
}

func TestScheduleHoldsOverADayAtFullRate(t *testing.T) {
	p := Phase{Rate: 3_000_000}
	require.Equal(t, 24*time.Hour+333, p.due(3_000_000*86400+1))
}

func TestRepliesAreChecked(t *testing.T) {
	r := runner{epoch: time.Now(), latency: newHistogram(), recent: newHistogram()}
	r.begin(Phase{MinSize: 24, MaxSize: 200})
	message := func(sequence int64) []byte {
		data := make([]byte, r.phase.sizeOf(sequence))
		stamp(data, sequence, r.now())
		return data
	}
	wrong := func(data []byte) bool {
		before := r.result.Wrong
		r.check(client.Message{Data: data})
		return r.result.Wrong > before
	}
	longer := make([]byte, 201)
	stamp(longer, 2, 0)

	require.False(t, wrong(message(1)))
	require.True(t, wrong(message(1)), "a repeat")
	require.True(t, wrong(message(3)), "a gap")
	require.True(t, wrong(longer), "another size")
	require.True(t, wrong(append(message(2)[:r.phase.sizeOf(2)-1], 0)), "a damaged trailer")
	require.True(t, wrong(nil), "an empty reply")
	r.resent = true
	require.False(t, wrong(message(1)), "a repeat after a leader change")
	require.True(t, wrong(message(3)), "a gap after a leader change")
	require.EqualValues(t, 1, r.acked)
	r.finish(r.now())
	require.Error(t, r.result.Err())
}

func TestResultKeepsTheNamesThatScriptsRead(t *testing.T) {
	text, err := json.Marshal(Result{Size: "32", Figures: Figures{PerSecond: 3e6, P50Micros: 1.5}})
	require.NoError(t, err)
	require.JSONEq(t, `{"size":"32","window":0,"rate":0,"per_s":3000000,"p50_us":1.5,"p99_us":0,"p999_us":0,
		"gap_ms":0,"leader_changes":0,"acked":0,"unanswered":0,"wrong":0}`, string(text))
}

// mirror echoes messages of one size in memory.
type mirror struct {
	size int
	data []byte
}

func (m *mirror) Offer(message []byte) error {
	m.size, m.data = len(message), append(m.data, message...)
	return nil
}

func (m *mirror) Poll(handler func(client.Message)) (int, error) {
	for at := 0; at < len(m.data); at += m.size {
		handler(client.Message{Data: m.data[at : at+m.size]})
	}
	work := len(m.data)
	m.data = m.data[:0]
	return work, nil
}

func (*mirror) Wait(time.Duration) {}
func (*mirror) LeaderID() int      { return 0 }

// BenchmarkOwnCost is what stamping, checking and timing add to each message.
func BenchmarkOwnCost(b *testing.B) {
	r := runner{session: new(mirror), epoch: time.Now(), latency: newHistogram(), recent: newHistogram()}
	r.onReply = r.check
	r.begin(Phase{MinSize: 32, MaxSize: 32, Window: sendBatch})
	for r.acked < int64(b.N) {
		_, err := r.exchange(r.now(), true)
		if err != nil || r.result.Wrong > 0 {
			b.Fatal(err, r.result)
		}
	}
}
