package archive

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/archiverun"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// ServerConfig describes an archive. Only Dir is required. A field that is set overrides its property.
//
// By default frames are checksummed and count as recorded only once they are synced, and only clients on
// the same machine may connect.
type ServerConfig struct {
	// Dir holds the recordings, in the same files as Java's archive. It is created if need be.
	Dir string
	// ControlChannel takes requests over UDP, such as aeron:udp?endpoint=host:8010. Without it the archive
	// is reachable only by clients of its own driver.
	ControlChannel string

	// AeronDir is the media driver's directory. The default is the property aeron.dir, and then Aeron's usual one.
	AeronDir string
	// ExternalDriver uses the driver that is running in AeronDir, in place of starting one.
	ExternalDriver bool

	// Unsynced counts frames and catalog changes as stored once they are in the page cache. That survives
	// the death of the process, but not a power cut.
	Unsynced bool

	// AllowedHosts are the names, addresses and CIDR ranges that may list and replay without credentials.
	// Sessions over IPC or loopback need no entry and may do everything.
	AllowedHosts []string
	// Secret, when a client shows it as its credentials, gives full rights from anywhere. It travels in clear.
	Secret []byte
	// Authenticate judges every login that does not show Secret, local ones included. It may block, and
	// several calls may run at once.
	Authenticate func(ServerLogin) ServerVerdict
	// Authorise may refuse a request that the session's rights allow. It must not block.
	Authorise func(principal []byte, action ServerAction) bool

	// Properties holds any other setting of the archive or its driver under Java's name, such as
	// aeron.archive.segment.file.length. AERON_* and SKEIN_* variables apply where it has none.
	Properties map[string]string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// ServerLogin is a client's attempt to open a session.
type ServerLogin struct {
	// SessionID stays the same when the login returns with the answer to a challenge.
	SessionID int64
	// Source is the client's address and port, or "aeron:ipc".
	Source string
	// Credentials came with the connect request or, when Challenge is set, in answer to that.
	Credentials, Challenge []byte
}

// ServerVerdict is the answer to a login. The zero value rejects it.
type ServerVerdict struct {
	// Accept opens the session.
	Accept bool
	// Principal names whom an accepted session has proved to be, which gives it full rights. A session
	// without one is anonymous, and has the rights of its host.
	Principal []byte
	// Challenge, when set, is sent to the client, whose answer comes back as another login.
	Challenge []byte
}

// ServerAction is a kind of request.
type ServerAction struct {
	// TemplateID is the request's id in the archive's SBE schema.
	TemplateID int
	// Name is a short phrase, such as "truncate recording".
	Name string
	// Changes is false for requests that only list or replay.
	Changes bool
}

// Server is an archive that runs in this process. It is safe for concurrent use.
type Server struct {
	running *archiverun.Archive
}

// StartServer repairs whatever a crash left in the directory, and returns once the archive takes requests.
// The context bounds only that.
func StartServer(ctx context.Context, cfg ServerConfig) (*Server, error) {
	log := cmp.Or(cfg.Logger, slog.Default())
	set := props.OverEnvironment(cfg.Properties)
	server := cfg.over(archiveserver.ConfigFrom(set))
	loopCfg := loop.Config{
		Driver:   driver.Config{Dir: cmp.Or(cfg.AeronDir, set.String("aeron.dir", "")), Properties: set.Select(driver.PropertyNames()...)},
		External: cfg.ExternalDriver, Name: "archive", Idle: loop.ReadIdle(set), Logger: log,
	}
	if err := set.Err(); err != nil {
		return nil, err
	}
	set.WarnUnknown(log)
	running, err := archiverun.Start(ctx, server, loopCfg)
	if err != nil {
		return nil, err
	}
	return &Server{running}, nil
}

func (c *ServerConfig) over(server archiveserver.Config) archiveserver.Config {
	server.Dir, server.ControlChannel = cmp.Or(c.Dir, server.Dir), cmp.Or(c.ControlChannel, server.ControlChannel)
	if c.Unsynced {
		server.Unsynced, server.CatalogUnsynced = true, true
	}
	if c.AllowedHosts != nil {
		server.AllowedHosts = c.AllowedHosts
	}
	if c.Secret != nil {
		server.Secret = c.Secret
	}
	if authenticate := c.Authenticate; authenticate != nil {
		server.Authenticate = func(login archiveserver.Login) archiveserver.Verdict {
			return archiveserver.Verdict(authenticate(ServerLogin(login)))
		}
	}
	if authorise := c.Authorise; authorise != nil {
		server.Authorise = func(principal []byte, action archiveserver.Action) bool {
			return authorise(principal, ServerAction(action))
		}
	}
	return server
}

// AeronDir is the directory that clients of the archive's driver connect to.
func (s *Server) AeronDir() string { return s.running.AeronDir() }

// ArchiveID tells apart the archives on one driver.
func (s *Server) ArchiveID() int64 { return s.running.ArchiveID() }

// Done is closed once the archive has stopped, whether by Close or by a failure.
func (s *Server) Done() <-chan struct{} { return s.running.Done() }

// Close stops every recording and then the archive, with its driver if it started one. It returns the
// failure that had stopped the archive, if any, and may be called again.
func (s *Server) Close() error { return s.running.Close() }
