// Package clusterenv holds what a member's consensus module and its service containers must agree on:
// their streams, their counters, and how they read and write recordings.
package clusterenv

import (
	"cmp"
	"math"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/votefile"
)

// None stands for an absent id or position.
const None = -1

// Env is the surroundings of a module or a container.
type Env struct {
	host.Env
	Wiring
	// Dir is the cluster directory.
	Dir string
	// AeronDir goes into mark files, where tools look for it.
	AeronDir string
	// ServicesDir holds the services' mark files, when Dir does not.
	ServicesDir string
	// OwnModule says that the module runs in this process, on this client.
	OwnModule bool
	// Since is a correlation id that is above those of the counters of any earlier module in this process.
	Since int64
	// Gauge is set when the module and a service share a process and a client.
	Gauge *Gauge
	// Mender is set when the module and its archive share a loop.
	Mender Mender
}

// Mender is what the archive's protocol lacks for mending a recording.
type Mender interface {
	// Damage takes the latest place at which any replay has met an unsound frame.
	Damage() (recordingID, position int64, found bool)
	// ReadFailed reports whether a replay has met damage or a disk error since the last call.
	ReadFailed() bool
	// Overwrite stores whole frames of one term in a stopped recording. It blocks, on any goroutine.
	Overwrite(recordingID, position int64, frames []byte) error
	// Check reads a stopped recording from a frame to the end of its term. It blocks, on any goroutine.
	Check(recordingID, position int64) error
}

// TransferToggle asks a Skein leader to hand over. The node control toggle is set to it plus a member's id, or -1 for any.
const TransferToggle = 1 << 32

// Wiring names the streams inside a member.
type Wiring struct {
	ClusterID  int32
	AppVersion int32

	ControlChannel              string
	ServiceStream, ModuleStream int32

	ReplayChannel string
	ReplayStream  int32

	SnapshotChannel                             string
	ServiceSnapshotStream, ModuleSnapshotStream int32

	LogStream, IngressStream, ConsensusStream int32
	// ArchiveStream carries requests to this member's archive and to its peers'.
	ArchiveStream int32

	Monitoring Monitoring
}

// ReadWiring takes Java's defaults for whatever settings does not name.
func ReadWiring(settings *props.Set) Wiring {
	id := func(name string, fallback int64) int32 {
		return int32(settings.Int(name, fallback, math.MinInt32, math.MaxInt32))
	}
	return Wiring{
		ClusterID:             int32(settings.Int("aeron.cluster.id", 0, 0, 1<<20)),
		AppVersion:            1,
		ControlChannel:        settings.String("aeron.cluster.control.channel", "aeron:ipc?term-length=128k"),
		ServiceStream:         id("aeron.cluster.service.stream.id", 104),
		ModuleStream:          id("aeron.cluster.consensus.module.stream.id", 105),
		ReplayChannel:         settings.String("aeron.cluster.replay.channel", "aeron:ipc"),
		ReplayStream:          id("aeron.cluster.replay.stream.id", 103),
		SnapshotChannel:       settings.String("aeron.cluster.snapshot.channel", "aeron:ipc?alias=snapshot"),
		ServiceSnapshotStream: id("aeron.cluster.snapshot.stream.id", 106),
		ModuleSnapshotStream:  id("aeron.cluster.snapshot.stream.id", 107),
		LogStream:             id("aeron.cluster.log.stream.id", 100),
		IngressStream:         id("aeron.cluster.ingress.stream.id", 101),
		ConsensusStream:       id("aeron.cluster.consensus.stream.id", 108),
		ArchiveStream:         id("aeron.archive.control.stream.id", archiveclient.DefaultRequestStreamID),
		Monitoring:            ReadMonitoring(settings),
	}
}

// OpenMark claims the cluster directory for the module, or for one service.
func (e *Env) OpenMark(kind markfile.Kind, header clustermark.MarkFileHeader) (*markfile.File, error) {
	header.ClusterID = e.ClusterID
	header.ArchiveStreamID = e.ArchiveStream
	header.ServiceStreamID = e.ServiceStream
	header.ConsensusModuleStreamID = e.ModuleStream
	header.AeronDirectory = []byte(e.AeronDir)
	header.ControlChannel = []byte(e.ControlChannel)
	place := markfile.Place{Kind: kind, Dir: e.Dir}
	if servicesDir := cmp.Or(e.ServicesDir, e.Dir); kind == markfile.Container {
		place.ServiceID, place.Dir = header.ServiceID, servicesDir
	} else if kind == markfile.ConsensusModule {
		header.ServicesClusterDir = []byte(servicesDir)
	}
	return markfile.Open(e.Env, e.Monitoring.MarkConfig(place, header.Append(nil)))
}

// MarkLoss is the archive's OnLoss. The member may have acknowledged what its log is about to lose.
func (e *Env) MarkLoss(streamID int32) error {
	if streamID != e.LogStream {
		return nil
	}
	if err := disk.MakeDir(e.Disk, e.Dir); err != nil {
		return err
	}
	return votefile.MarkRecovering(e.Disk, e.Dir)
}

// CompatibleVersions reports whether two semantic versions have the same major part.
func CompatibleVersions(a, b int32) bool { return a>>16&0xff == b>>16&0xff }
