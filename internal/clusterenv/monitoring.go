package clusterenv

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// Counter types that only operators use. Each longest time is followed by the type that counts overruns.
const (
	CounterBackupQueryDeadline = 210
	CounterModuleCycle         = 216
	CounterServiceCycle        = 218
	CounterNodeToggle          = 233
	CounterModuleSnapshotTime  = 234
	CounterServiceSnapshotTime = 236
)

const (
	// A cycle includes the loop's sleep, so the threshold must lie well above the longest one.
	defaultCycleThreshold    = 100 * time.Millisecond
	defaultSnapshotThreshold = time.Second
)

// Monitoring holds the settings of mark files and timing counters. Zero fields are the defaults.
type Monitoring struct {
	// MarkDir keeps the mark files outside the cluster directory.
	MarkDir         string
	Module, Service Limits
}

// Limits is one component's part of Monitoring.
type Limits struct {
	ErrorBufferLength int
	// Cycle and Snapshot are the times beyond which an overrun is counted.
	Cycle, Snapshot time.Duration
}

// ReadMonitoring takes the settings under Java's names.
func ReadMonitoring(settings *props.Set) Monitoring {
	limits := func(prefix, snapshot string) Limits {
		const longest = 24 * time.Hour
		return Limits{
			ErrorBufferLength: int(settings.Size(prefix+"error.buffer.length", 0, markfile.MinErrorBufferLength, markfile.MaxErrorBufferLength)),
			Cycle:             settings.Duration(prefix+"cycle.threshold", 0, time.Nanosecond, longest),
			Snapshot:          settings.Duration(prefix+snapshot, 0, time.Nanosecond, longest),
		}
	}
	return Monitoring{
		MarkDir: settings.String("aeron.cluster.mark.file.dir", ""),
		Module:  limits("aeron.cluster.", "total.snapshot.threshold"),
		Service: limits("aeron.cluster.service.", "snapshot.threshold"),
	}
}

// MarkConfig describes the mark file of the module or of a container.
func (m *Monitoring) MarkConfig(place markfile.Place, header []byte) markfile.Config {
	limits := m.Module
	if place.Kind == markfile.Container {
		limits = m.Service
	}
	return markfile.Config{Place: place, Header: header, MarkDir: m.MarkDir, ErrorBufferLength: limits.ErrorBufferLength}
}

// Timings publishes how long a component's cycles and snapshots take, from the times that it is polled with.
// A nil Timings measures nothing.
type Timings struct {
	cycle, snapshot timing
	// snapshotBegan is zero while there is no snapshot.
	last, snapshotBegan time.Time
}

// timing keeps its own copy of the longest time, so that an ordinary cycle touches no counter.
type timing struct {
	longest, threshold time.Duration
	max, overruns      stream.Counter
}

// AddTimings adds the counters of one service, or of the module when serviceID is None.
func (e *Env) AddTimings(r *routine.Routine, serviceID int32, limits Limits) (*Timings, error) {
	t := &Timings{
		cycle:    timing{threshold: cmp.Or(limits.Cycle, defaultCycleThreshold)},
		snapshot: timing{threshold: cmp.Or(limits.Snapshot, defaultSnapshotThreshold)},
	}
	key, suffix, owner, snapshotOwner := e.CounterKey(), "", "Cluster", "Total"
	cycleType, snapshotType := int32(CounterModuleCycle), int32(CounterModuleSnapshotTime)
	if serviceID != None {
		key, suffix = e.ServiceCounterKey(serviceID), fmt.Sprintf(" serviceId=%d", serviceID)
		owner, snapshotOwner = "Cluster container", "Clustered service"
		cycleType, snapshotType = CounterServiceCycle, CounterServiceSnapshotTime
	}
	const exceeded = "%s exceeded count: threshold=%dns"
	for _, wanted := range []struct {
		counter *stream.Counter
		typeID  int32
		name    string
	}{
		{&t.cycle.max, cycleType, owner + " max cycle time in ns"},
		{&t.cycle.overruns, cycleType + 1, fmt.Sprintf(exceeded, owner+" work cycle time", t.cycle.threshold)},
		{&t.snapshot.max, snapshotType, snapshotOwner + " max snapshot duration in ns"},
		{&t.snapshot.overruns, snapshotType + 1, fmt.Sprintf(exceeded, snapshotOwner+" max snapshot duration", t.snapshot.threshold)},
	} {
		counter, err := e.AddCounter(r, wanted.typeID, key, e.CounterLabel(wanted.name)+suffix)
		if err != nil {
			t.Close()
			return nil, err
		}
		*wanted.counter = counter
	}
	t.last = r.Now()
	return t, nil
}

// Tick begins a cycle. snapshotting says whether the last one ended in the middle of a snapshot.
func (t *Timings) Tick(now time.Time, snapshotting bool) {
	if t == nil {
		return
	}
	t.cycle.observe(now.Sub(t.last))
	if was := !t.snapshotBegan.IsZero(); snapshotting && !was {
		t.snapshotBegan = t.last
	} else if was && !snapshotting {
		t.snapshot.observe(now.Sub(t.snapshotBegan))
		t.snapshotBegan = time.Time{}
	}
	t.last = now
}

func (t *timing) observe(took time.Duration) {
	if took > t.longest {
		t.longest = took
		t.max.Set(int64(took))
	}
	if took > t.threshold {
		t.overruns.Set(t.overruns.Get() + 1)
	}
}

// Close frees the counters.
func (t *Timings) Close() {
	for _, counter := range []stream.Counter{t.cycle.max, t.cycle.overruns, t.snapshot.max, t.snapshot.overruns} {
		if counter != nil {
			counter.Close()
		}
	}
}
