package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"

	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/interop/harness"
)

// archiveSystem is a way to run an archive. Java checksums nothing by default, and Skein every frame.
type archiveSystem struct {
	name       string
	java       bool
	properties harness.Properties
	// streamsOnly marks a variant that differs from another in nothing that a catalog touches.
	streamsOnly bool
}

// tunedArchive gives Java touched memory, no bounds checks, and threads that never sleep.
var tunedArchive = harness.Properties{
	"agrona.disable.bounds.checks":  "true",
	"aeron.term.buffer.sparse.file": "false",
	"aeron.pre.touch.mapped.memory": "true",
	"aeron.archive.threading.mode":  "SHARED",
	"aeron.archive.idle.strategy":   "org.agrona.concurrent.YieldingIdleStrategy",
}

// invokedArchive runs Java's driver on the archive's thread, which suits a machine with few cores.
var invokedArchive = harness.Merge(tunedArchive, harness.Properties{"aeron.threading.mode": "INVOKER", "aeron.archive.threading.mode": "INVOKER"})

var archiveSystems = []archiveSystem{
	{name: "java", java: true},
	{name: "java-yield", java: true, properties: harness.Merge(tunedArchive, harness.Properties{
		"aeron.threading.mode": "SHARED", "aeron.shared.idle.strategy": "yield",
	})},
	{name: "java-invoker", java: true, streamsOnly: true, properties: invokedArchive},
	{name: "java-invoker+crc", java: true, streamsOnly: true, properties: harness.Merge(invokedArchive, harness.Properties{
		"aeron.archive.record.checksum": "CRC-32C", "aeron.archive.replay.checksum": "CRC-32C",
	})},
	{name: "skein"},
	{name: "skein-cached", streamsOnly: true, properties: harness.Properties{"skein.archive.cached.writes": "true"}},
}

// evictScript takes the files in a directory out of the page cache.
const evictScript = `for f in "$0"/*; do [ ! -f "$f" ] || { sync "$f" && dd if="$f" iflag=nocache count=0 status=none; }; done`

func evict(ctx context.Context, dir string) error {
	return exec.CommandContext(ctx, "sh", "-c", evictScript, dir).Run()
}

func archiveSystemNames() (names []string) {
	for _, sys := range archiveSystems {
		names = append(names, sys.name)
	}
	return names
}

// properties adds the settings that both sides of a comparison must share.
func (s *archiveSuite) properties(sys archiveSystem, syncLevel int) harness.Properties {
	return harness.Merge(sys.properties, harness.Properties{
		"aeron.dir":                              s.driverDir(),
		"aeron.archive.dir":                      s.recordingsDir(),
		"aeron.archive.file.sync.level":          strconv.Itoa(syncLevel),
		"aeron.archive.catalog.file.sync.level":  strconv.Itoa(syncLevel),
		"aeron.archive.control.channel.enabled":  "false",
		"aeron.archive.control.response.channel": "aeron:udp?endpoint=127.0.0.1:0",
		"aeron.archive.replication.channel":      "aeron:udp?endpoint=127.0.0.1:0",
	})
}

func (s *archiveSuite) channel() string {
	return "aeron:ipc?term-length=16m|mtu=" + strconv.Itoa(s.mtu)
}

func (s *archiveSuite) javaStreams(ctx context.Context, sys archiveSystem, syncLevel int, sizes []int) ([]sample, error) {
	args := []string{"streams", s.channel(), fmt.Sprint(s.maxMiB << 20), fmt.Sprint(s.maxTime.Nanoseconds()), evictScript}
	for _, size := range sizes {
		args = append(args, strconv.Itoa(size))
	}
	return s.runJava(ctx, s.properties(sys, syncLevel), args, 3*len(sizes))
}

func (s *archiveSuite) runJava(ctx context.Context, properties harness.Properties, args []string, want int) (samples []sample, err error) {
	command := slices.Concat(s.java, rig.Defines(properties), []string{"archive.Bench"}, args)
	process, err := rig.Start(exec.Command(command[0], command[1:]...))
	if err != nil {
		return nil, err
	}
	defer process.Kill()
	if err := process.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, process.Tail(20))
	}
	for _, line := range process.Lines() {
		var m sample
		if _, err := fmt.Sscanf(line, "result %d %d %d", &m.count, &m.bytes, &m.took); err == nil {
			samples = append(samples, m)
		}
	}
	if len(samples) != want {
		return nil, fmt.Errorf("got %d results of %d:\n%s", len(samples), want, process.Tail(20))
	}
	return samples, nil
}
