package archive

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

const (
	ipc           = "aeron:ipc?term-length=64k"
	anyPort       = "aeron:udp?endpoint=127.0.0.1:0"
	controlStream = 10
	segmentLength = 128 << 10
)

// site is an archive on a driver of its own.
type site struct {
	dir, aeronDir, controlEndpoint, responseEndpoint string
	// process is nil for an archive in this process.
	process *testenv.Process
	// aeron is a client of the archive's driver.
	aeron *aeron.Client
}

func newSite(t *testing.T) *site {
	return &site{
		dir: t.TempDir(), aeronDir: testenv.ShmDir(t) + "/driver",
		controlEndpoint: testenv.Endpoint(t), responseEndpoint: testenv.Endpoint(t),
	}
}

func (s *site) controlChannel() string { return "aeron:udp?endpoint=" + s.controlEndpoint }

func (s *site) responseChannel() string {
	return "aeron:udp?control-mode=response|control=" + s.responseEndpoint
}

// properties set up Skein's archive and Java's alike.
func (s *site) properties(more map[string]string) map[string]string {
	properties := map[string]string{
		"aeron.dir":                              s.aeronDir,
		"aeron.timer.interval":                   "50ms",
		"aeron.publication.linger.timeout":       "2s",
		"aeron.archive.dir":                      s.dir,
		"aeron.archive.control.channel":          s.controlChannel(),
		"aeron.archive.replication.channel":      anyPort,
		"aeron.archive.control.response.channel": anyPort,
		"aeron.archive.segment.file.length":      "128k",
		"aeron.archive.connect.timeout":          "30s",
		"aeron.archive.recording.events.enabled": "true",
		"aeron.archive.recording.events.channel": ipc,
	}
	maps.Copy(properties, more)
	return properties
}

func (s *site) join(t *testing.T) *site {
	s.aeron = joinDriver(t, s.aeronDir)
	return s
}

func joinDriver(t *testing.T, dir string) *aeron.Client {
	client, err := aeron.Connect(t.Context(), aeron.Config{Dir: dir, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func (s *site) startJava(t *testing.T) *site {
	s.process = testenv.Java(t, "archive.Server", s.properties(map[string]string{
		"aeron.threading.mode": "SHARED", "aeron.archive.threading.mode": "SHARED", "aeron.dir.delete.on.start": "true",
	}))
	s.process.AwaitLine("ready")
	return s.join(t)
}

func (s *site) startGo(t *testing.T) *site {
	server, err := archive.StartServer(patient(t), archive.ServerConfig{
		Properties: s.properties(nil), Authenticate: checkPassword, Logger: testenv.Logger(t),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return s.join(t)
}

// checkPassword judges as the Java server of these tests does.
func checkPassword(login archive.ServerLogin) archive.ServerVerdict {
	password := string(login.Credentials)
	if password == "knock" {
		return archive.ServerVerdict{Challenge: []byte("who is there?")}
	}
	return archive.ServerVerdict{Accept: password == "" || password == "open sesame"}
}

// serve runs Skein's archive in a process of its own.
func (s *site) serve(t *testing.T) *site { return s.serveWith(t) }

func (s *site) serveWith(t *testing.T, flags ...string) *site {
	command := append([]string{testenv.Binary(t, "./cmd/skein"), "archive", "serve"}, flags...)
	s.process = testenv.Start(t, append(command, testenv.Defines(s.properties(nil))...)...)
	s.process.AwaitLine("archive is running")
	return s.join(t)
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

func (s *site) config() archive.ClientConfig {
	return archive.ClientConfig{RequestChannel: s.controlChannel(), ResponseChannel: anyPort, MessageTimeout: testenv.Patience}
}
