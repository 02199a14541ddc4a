package cluster

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/props"
)

// These tests only make plans, so nothing is bound or written.

type idle struct{ service.Service }

const (
	ownEndpoints = "localhost:1,localhost:2,localhost:3,localhost:4,localhost:5"
	twoMembers   = "0," + ownEndpoints + "|1,localhost:6,localhost:7,localhost:8,localhost:9,localhost:10|"
)

func plain() Config { return Config{Members: twoMembers, Dir: "data", Service: idle{}} }

func planFor(cfg Config, args ...string) (*plan, error) {
	cfg, err := parseCommand("test", args, cfg)
	if err != nil {
		return nil, err
	}
	return newPlan(cfg, props.New(cfg.Properties))
}

func mustPlan(t *testing.T, cfg Config, args ...string) *plan {
	t.Helper()
	p, err := planFor(cfg, args...)
	require.NoError(t, err)
	return p
}

func TestABadSettingIsRefusedWithItsNameAndValue(t *testing.T) {
	for _, setting := range []string{
		"aeron.cluster.member.id=-1", "aeron.cluster.session.timeout=soon", "aeron.cluster.max.sessions=0",
		"aeron.cluster.leader.heartbeat.interval=6s", "aeron.cluster.appointed.leader.id=7", "aeron.cluster.clock=my.Clock",
		"aeron.cluster.log.channel=aeron:ipc", "aeron.cluster.ingress.channel=udp", "aeron.cluster.service.count=11",
		"aeron.cluster.control.channel=nonsense", "aeron.cluster.snapshot.channel=nonsense", "aeron.cluster.replay.channel=nonsense",
		"aeron.cluster.error.buffer.length=1k", "aeron.cluster.file.sync.level=3", "aeron.archive.segment.file.length=100",
		"aeron.cluster.authenticator.supplier=my.Supplier", "aeron.cluster.authorisation.service.supplier=my.Supplier",
		"aeron.cluster.service.class.name=my.Service", "aeron.cluster.consensus.module.extension=my.Extension",
		"aeron.cluster.service.delegating.error.handler=my.Handler", "aeron.cluster.accept.standby.snapshots=true",
		"aeron.cluster.standby.snapshot.enabled=true", "aeron.cluster.consensus.control.enable=false", "aeron.cluster.log.control.enable=false",
		"aeron.cluster.leader.archive.control.channel=aeron:udp?mtu=8k",
		"aeron.cluster.idle.strategy=my.Strategy", "aeron.cluster.timer.service.supplier=my.Supplier", "skein.http.address=9400",
		"skein.log.level=loud", "skein.idle=doze", "skein.allowed.hosts=a/b", "skein.skip.positions=here", "skein.skip.positions=100",
	} {
		name, value, _ := strings.Cut(setting, "=")
		_, err := planFor(plain(), "-D"+setting)
		assert.ErrorContains(t, err, name)
		assert.ErrorContains(t, err, value)
	}
}

func TestABadConfigIsRefusedWithTheCause(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"no Service":                        func(c *Config) { c.Service = nil },
		"nil service":                       func(c *Config) { c.MoreServices = []service.Service{nil} },
		"no directory":                      func(c *Config) { c.Dir = "" },
		"--members":                         func(c *Config) { c.Members = "" },
		"has 2 fields":                      func(c *Config) { c.Members = "0,localhost:1" },
		"id 2 is not in the member list":    func(c *Config) { c.ID = 2 },
		"AppVersion is 256":                 func(c *Config) { c.AppVersion = 256 },
		"the time unit is 1s":               func(c *Config) { c.Consensus.TimeUnit = time.Second },
		"service ids 2 to 2":                func(c *Config) { c.ServiceID, c.ServiceCount = 2, 2 },
		"service ids 10 to 10":              func(c *Config) { c.ServiceID = 10 },
		"service ids -1 to -1":              func(c *Config) { c.ServiceID = -1 },
		"aeron.cluster.service.count is 11": func(c *Config) { c.ExternalServices, c.ServiceCount = true, 11 },
		"nothing to run":                    func(c *Config) { c.ExternalModule, c.ExternalServices = true, true },
		"must be equal to aeron.archive.control.stream.id": func(c *Config) {
			c.Properties = map[string]string{"aeron.archive.control.stream.id": "1", "aeron.archive.local.control.stream.id": "2"}
		},
	} {
		cfg := plain()
		spoil(&cfg)
		_, err := planFor(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestEndpointsMustMatchTheMembersOwnEntry(t *testing.T) {
	const setting = "-Daeron.cluster.member.endpoints=" + ownEndpoints
	mustPlan(t, plain(), setting)
	_, err := planFor(plain(), setting, "--id=1")
	assert.ErrorIs(t, err, ErrEndpointsDiffer)
	assert.ErrorContains(t, err, "clusterMembers and endpoints differ: localhost:6,")
}

func TestIngressBeyondLoopbackNeedsAnAuthenticatorOrConsent(t *testing.T) {
	admit := consensus.AuthenticatorFunc(func(consensus.Attempt) (consensus.Verdict, error) { return consensus.Verdict{}, nil })
	for _, open := range []string{
		"--members=0,0.0.0.0:1,localhost:2,localhost:3,localhost:4,localhost:5",
		"--members=0,[::]:1,localhost:2,localhost:3,localhost:4,localhost:5",
		"--members=0,member.invalid:1,localhost:2,localhost:3,localhost:4,localhost:5",
		"-Daeron.cluster.ingress.channel=aeron:udp?endpoint=203.0.113.1:1",
	} {
		cfg := plain()
		_, err := planFor(cfg, open)
		assert.ErrorContains(t, err, "skein.anonymous.clients=true")
		mustPlan(t, cfg, open, "-Dskein.anonymous.clients=true")
		cfg.Consensus.Authenticator = admit
		mustPlan(t, cfg, open)
	}
}

func TestEveryJavaNameIsKnownAndAMisspeltOneDrawsAWarning(t *testing.T) {
	names, err := os.ReadFile("testdata/java-setting-names.txt")
	require.NoError(t, err)
	for _, split := range []Config{{}, {ExternalModule: true}, {ExternalServices: true}} {
		values := map[string]string{"aeron.cluster.sesion.timeout": "1s"}
		for name := range strings.FieldsSeq(string(names)) {
			values[name] = ""
		}
		settings := props.New(values)
		_, err = newPlan(split, settings)
		require.Error(t, err)
		var log strings.Builder
		settings.WarnUnknown(slog.New(slog.NewTextHandler(&log, nil)))
		assert.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
		assert.Contains(t, log.String(), "nearest=aeron.cluster.session.timeout")
	}
}

func TestJavaClassesAreLeftToThePartsThatRunElsewhere(t *testing.T) {
	assert.Len(t, mustPlan(t, plain(), "--external-module", "-Daeron.cluster.authenticator.supplier=my.Supplier").services, 1)
	assert.Empty(t, mustPlan(t, plain(), "--external-services", "-Daeron.cluster.service.class.name=my.Service").services)
}

func TestFlagsOverrideDefinesFilesAndTheProgramsOwnProperties(t *testing.T) {
	file := filepath.Join(t.TempDir(), "member.properties")
	text := "aeron.cluster.member.id=1\naeron.cluster.max.sessions=2\naeron.cluster.session.timeout=2s\n"
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	cfg := plain()
	cfg.Properties = map[string]string{"aeron.cluster.max.sessions": "1", "aeron.cluster.election.timeout": "1500ms"}

	p := mustPlan(t, cfg, file, "-Daeron.cluster.session.timeout=3s")
	assert.Equal(t, 1, p.seat.ID)
	assert.Equal(t, 2, p.consensus.MaxSessions)
	assert.Equal(t, 3*time.Second, p.consensus.SessionTimeout)
	assert.Equal(t, 1500*time.Millisecond, p.consensus.ElectionTimeout)
	assert.Zero(t, mustPlan(t, cfg, "--id=0", file).seat.ID)
	assert.Len(t, cfg.Properties, 2)
}

func TestFlagsOverrideFieldsWhichOverrideSettings(t *testing.T) {
	assert.Empty(t, mustPlan(t, plain()).httpAddress, "nothing listens unless asked to")
	cfg := plain()
	cfg.ID, cfg.HTTP = 1, "localhost:1"
	p := mustPlan(t, cfg, "-Dskein.http.address=localhost:2", "-Daeron.cluster.member.id=0")
	assert.Equal(t, []any{1, "localhost:1", 2}, []any{p.seat.ID, p.httpAddress, len(p.seat.Members)})
	p = mustPlan(t, cfg, "--http=localhost:3", "--id=0", "--members=0,"+ownEndpoints)
	assert.Equal(t, []any{0, "localhost:3", 1}, []any{p.seat.ID, p.httpAddress, len(p.seat.Members)})
}

func TestTheLogLevelReplacesTheLoggersOwn(t *testing.T) {
	for level, lines := range map[string]int{"debug": 2, "INFO": 1, "error": 0} {
		var log strings.Builder
		cfg := plain()
		cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		logger := mustPlan(t, cfg, "--log-level", level).loop.Logger.WithGroup("part")
		logger.Debug("detail")
		logger.Info("news")
		assert.Equal(t, lines, strings.Count(log.String(), "member=0"))
	}
}

func TestAnExternalArchiveCountsAsSyncedOnlyWhenToldSo(t *testing.T) {
	assert.False(t, mustPlan(t, plain()).seat.UnsyncedLog)
	assert.True(t, mustPlan(t, plain(), "--external-archive").seat.UnsyncedLog)
	assert.False(t, mustPlan(t, plain(), "--external-archive", "-Daeron.archive.file.sync.level=1").seat.UnsyncedLog)
}
