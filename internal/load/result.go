package load

import (
	"fmt"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// maxLatency is the top of the histogram. Longer waits count as this.
const maxLatency = 60 * time.Second

// Result is what one phase measured. Its JSON form is read by outside scripts.
type Result struct {
	Size   string `json:"size"`
	Window int64  `json:"window"`
	Rate   int64  `json:"rate"`
	Figures
	// GapMillis is the longest time without a reply.
	GapMillis     float64 `json:"gap_ms"`
	LeaderChanges int     `json:"leader_changes"`
	// Acked is the number of the last message answered, counted over all phases.
	Acked      int64 `json:"acked"`
	Unanswered int64 `json:"unanswered"`
	Wrong      int64 `json:"wrong"`
}

// Err says why the phase failed its checks, or is nil.
func (r *Result) Err() error {
	if r.Wrong > 0 || r.Unanswered > 0 || r.PerSecond == 0 {
		return fmt.Errorf("phase of %s B: %d replies were wrong and %d missing, at %.0f a second", r.Size, r.Wrong, r.Unanswered, r.PerSecond)
	}
	return nil
}

// Figures are the throughput and the round-trip times of some stretch of time.
type Figures struct {
	PerSecond  float64 `json:"per_s"`
	P50Micros  float64 `json:"p50_us"`
	P99Micros  float64 `json:"p99_us"`
	P999Micros float64 `json:"p999_us"`
	// LadderMicros has the round trip at each percentile of Ladder.
	LadderMicros [len(Ladder)]float64 `json:"ladder_us,omitzero"`
}

// Ladder lists the percentiles that are kept for plots.
var Ladder = [...]float64{50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9}

// String lays the figures out in fixed columns.
func (f Figures) String() string {
	return fmt.Sprintf("%9.0f msg/s   p50 %9.1f µs   p99 %9.1f µs", f.PerSecond, f.P50Micros, f.P99Micros)
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(maxLatency), 3) }

func figuresOf(latency *hdrhistogram.Histogram, elapsed time.Duration) Figures {
	micros := func(percentile float64) float64 {
		return math.Round(float64(latency.ValueAtPercentile(percentile))/100) / 10
	}
	figures := Figures{
		PerSecond:  math.Round(float64(latency.TotalCount()) / max(elapsed, 1).Seconds()),
		P50Micros:  micros(50),
		P99Micros:  micros(99),
		P999Micros: micros(99.9),
	}
	for i, percentile := range Ladder {
		figures.LadderMicros[i] = micros(percentile)
	}
	return figures
}
