package archiveserver_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/segment"
)

func TestJavasPropertiesAreRead(t *testing.T) {
	set := props.New(map[string]string{
		"aeron.archive.dir":                         "d",
		"aeron.archive.control.channel":             "aeron:udp?endpoint=a:1",
		"aeron.archive.file.sync.level":             "0",
		"aeron.archive.record.checksum":             "io.aeron.archive.checksum.Crc32",
		"aeron.archive.replay.checksum":             "CRC-32",
		"aeron.archive.segment.file.length":         "16m",
		"aeron.archive.low.storage.space.threshold": "0",
		"aeron.archive.connect.timeout":             "2s",
		"aeron.archive.recording.events.channel":    "aeron:ipc",
		"skein.archive.allowed.hosts":               "a, 10.0.0.0/8",
		"skein.archive.secret":                      "s",
	})
	cfg := archiveserver.ConfigFrom(set)
	require.NoError(t, set.Err())
	require.Equal(t, archiveserver.Config{
		Dir: "d", ControlChannel: "aeron:udp?endpoint=a:1", Unsynced: true, Checksum: segment.CRC32, VerifyAll: true,
		SegmentLength: 16 << 20, LowStorageThreshold: -1, ConnectTimeout: 2 * time.Second,
		AllowedHosts: []string{"a", "10.0.0.0/8"}, Secret: []byte("s"), ReplicationCredentials: []byte{},
	}, cfg)
	require.NoError(t, cfg.Validate())
}

func TestBadPropertiesAreRefusedByName(t *testing.T) {
	for name, value := range map[string]string{
		"aeron.archive.file.sync.level":                "3",
		"aeron.archive.catalog.file.sync.level":        "0",
		"aeron.archive.record.checksum":                "com.example.Sum",
		"aeron.archive.segment.file.length":            "100m",
		"aeron.archive.control.channel":                "aeron:ipc",
		"aeron.archive.local.control.channel":          "aeron:udp?endpoint=a:1",
		"aeron.archive.control.mtu.length":             "1000",
		"aeron.archive.recording.events.enabled":       "true",
		"aeron.archive.max.concurrent.replays":         "0",
		"aeron.archive.authenticator.supplier":         "com.example.Guard",
		"aeron.archive.authorisation.service.supplier": "com.example.Rules",
		"skein.archive.allowed.hosts":                  "a:8010",
	} {
		set := props.New(map[string]string{name: value})
		archiveserver.ConfigFrom(set)
		require.ErrorContains(t, set.Err(), name)
		require.ErrorContains(t, set.Err(), value)
	}
}

func TestBadFieldsAreRefusedByName(t *testing.T) {
	err := archiveserver.Config{SegmentLength: 1000, CatalogUnsynced: true, MaxReplays: -1, ControlChannel: "udp"}.Validate()
	for _, text := range []string{`Dir=""`, "SegmentLength=1000: must be a power of two", "CatalogUnsynced=true", "MaxReplays=-1", `ControlChannel="udp"`} {
		require.ErrorContains(t, err, text)
	}
}
