package cluster

import (
	"log/slog"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
)

// Config describes one member. ID, Members, Dir and Service are enough.
type Config struct {
	ID int
	// Members lists the whole cluster, alike on every member, in Java's form:
	// "id,ingress,consensus,log,catchup,archive" for each member, joined by "|". Endpoints are host:port.
	Members string
	// Dir keeps the member's data, in the subdirectories archive and cluster.
	Dir     string
	Service service.Service

	// AppVersion is the service's major version, from 0 to 255. A member refuses a log or a snapshot of another.
	AppVersion int
	// Unsynced acknowledges a message once a majority has it in the page cache, as Java does by default.
	// That is faster, and survives killed processes but not power cuts.
	Unsynced  bool
	Consensus consensus.Config

	// SkipPositions keeps entries of the log from the services, as a way past one that makes them panic.
	// Each is a [service.PanicError]'s LogPosition. Every member needs the same ones, or their states will differ.
	SkipPositions []int64

	// MoreServices take the ids after Service's. Every service receives every message and timer.
	MoreServices []service.Service
	// ServiceID is Service's place among the member's services, from 0 to 9.
	ServiceID int
	// ServiceCount counts the member's services in all its processes. The default ends with this process's last.
	ServiceCount int

	// AeronDir is the media driver's directory. When the whole member is in this process the default is
	// private to it, and otherwise it is Aeron's usual one.
	AeronDir string
	// ExternalDriver uses the driver that is already running in AeronDir.
	ExternalDriver bool
	// ExternalArchive uses that driver, and the archive that is running on it.
	ExternalArchive bool
	// ExternalModule runs only the services, beside the driver, archive and consensus module of AeronDir.
	// ID, Members and Consensus are then not used.
	ExternalModule bool
	// ExternalServices runs no service here. Start waits for ServiceCount of them to join from other processes.
	ExternalServices bool

	// HTTP is the host:port on which the member serves /metrics, /healthz, /readyz and /status, to anyone who
	// reaches it. Without it nothing listens.
	HTTP string

	// Properties are further settings under Java's names, for the driver and the archive too.
	// They and the AERON_* variables apply where a field above is zero.
	Properties map[string]string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}
