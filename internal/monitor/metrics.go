package monitor

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
)

// collector makes a member's metrics anew for each scrape.
type collector struct{ member Member }

// Describe announces nothing, which lets the set of metrics follow the parts that are running.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect reads the counters once.
func (c collector) Collect(out chan<- prometheus.Metric) {
	counters := c.member.counters()
	s := scrape{out, prometheus.Labels{"cluster_id": strconv.Itoa(int(c.member.ClusterID))}}
	if c.member.Status != nil {
		s.labels["member_id"] = strconv.Itoa(int(c.member.ID))
		s.module(c.member.Status(), counters)
	}
	s.gauge("ready", "1 if the readiness check passes.", flag(c.member.ready() == nil))
	s.parts(counters)
	s.archive(counters)
	s.driver(counters)
}

// scrape sends metrics that share a member's labels.
type scrape struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s scrape) send(kind prometheus.ValueType, name, help string, value float64, part []string) {
	description := prometheus.NewDesc("skein_"+name, help, []string{"part"}[:len(part)], s.labels)
	s.out <- prometheus.MustNewConstMetric(description, kind, value, part...)
}

func (s scrape) gauge(name, help string, value int64) {
	s.send(prometheus.GaugeValue, name, help, float64(value), nil)
}

func (s scrape) total(name, help string, value int64, part ...string) {
	s.send(prometheus.CounterValue, name+"_total", help, float64(value), part)
}

func (s scrape) longest(name, help string, nanos Counters, part string) {
	s.send(prometheus.GaugeValue, name+"_max_seconds", help, time.Duration(nanos.most(0)).Seconds(), []string{part})
}

func flag(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func (s scrape) module(status consensus.Status, cs Counters) {
	s.gauge("leader", "1 if this member leads and its election is over.",
		flag(status.Role == consensus.Leader && status.Election == consensus.ElectionClosed))
	s.gauge("leader_id", "The member that leads, or -1.", int64(status.LeaderID))
	s.gauge("term", "The latest term that this member has led or followed, or -1.", status.Term)
	s.gauge("election_state", "The step of the election; 17 when it is over.", int64(status.Election))
	s.gauge("module_state", "0 starting, 1 active, 2 suspended, 3 in a snapshot, more when stopping.", cs.ofType(clusterenv.CounterModuleState).most(0))
	s.gauge("append_position_bytes", "The end of this member's recorded log.", status.AppendPosition)
	s.gauge("commit_position_bytes", "How much of the log is committed and released to the services.", status.CommitPosition)
	s.gauge("log_start_position_bytes", "Where the recorded log begins; above 0 once it has been purged.", status.LogStart)
	s.gauge("recovering", "1 from a start on a new directory until this member has caught up.", flag(status.Recovering))
	s.gauge("fetch_done_bytes", "How much of a peer's snapshot this member has copied.", status.Fetched)
	s.gauge("fetch_size_bytes", "The size of the snapshot that is being copied, or 0.", status.ToFetch)
	s.gauge("diverged_position_bytes", "The last log position at which members' snapshots differed, or 0.", status.DivergedAt)
	s.gauge("sessions", "Open client sessions.", int64(len(cs.ofType(clusterenv.CounterSession))))
	s.total("session_timeouts", "Sessions closed for silence.", cs.ofType(clusterenv.CounterClientTimeouts).sum())
	s.total("elections", "Elections that this member has entered.", cs.ofType(clusterenv.CounterElections).sum())
	s.total("snapshots", "Snapshots taken.", status.Snapshots)
}

func (s scrape) parts(cs Counters) {
	for part, errors := range map[string]Counters{
		"module": cs.ofType(clusterenv.CounterModuleErrors), "services": cs.ofType(clusterenv.CounterServiceErrors),
		"archive": cs.ofType(archiveErrors), "driver": cs.system(driverErrors),
	} {
		s.total("errors", "Errors and warnings.", errors.sum(), part)
	}
	for part, types := range map[string]struct{ cycle, snapshot int32 }{
		"module":   {clusterenv.CounterModuleCycle, clusterenv.CounterModuleSnapshotTime},
		"services": {clusterenv.CounterServiceCycle, clusterenv.CounterServiceSnapshotTime},
	} {
		s.longest("cycle", "The longest time between two polls.", cs.ofType(types.cycle), part)
		s.total("slow_cycles", "Cycles beyond the threshold.", cs.ofType(types.cycle+1).sum(), part)
		s.longest("snapshot", "The longest snapshot.", cs.ofType(types.snapshot), part)
		s.total("slow_snapshots", "Snapshots beyond the threshold.", cs.ofType(types.snapshot+1).sum(), part)
	}
}

func (s scrape) archive(cs Counters) {
	s.total("archive_written_bytes", "Bytes recorded.", cs.ofType(archiveWritten).sum())
	s.total("archive_read_bytes", "Bytes replayed.", cs.ofType(archiveRead).sum())
	s.gauge("archive_replays", "Replays in progress.", cs.ofType(archiveReplays).sum())
}

func (s scrape) driver(cs Counters) {
	for id, metric := range map[int32]struct{ name, help string }{
		bytesSent:         {"sent_bytes", "Bytes sent."},
		bytesReceived:     {"received_bytes", "Bytes received."},
		naksSent:          {"naks_sent", "Requests for data that did not arrive here."},
		naksReceived:      {"naks_received", "Requests for data that did not arrive elsewhere."},
		retransmits:       {"retransmits", "Times that data was sent again."},
		invalidPackets:    {"invalid_packets", "Datagrams that were not valid frames."},
		shortSends:        {"short_sends", "Sends that a socket did not take in full."},
		backPressure:      {"back_pressure", "Times that a receiver's window held a sender back."},
		resolutionChanges: {"resolution_changes", "Times that a host name led to a new address."},
	} {
		s.total("driver_"+metric.name, metric.help, cs.system(id).sum())
	}
	s.gauge("driver_mapped_bytes", "Shared memory that the driver has mapped.", cs.system(bytesMapped).sum())
}
