package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/skein/skein/interop/harness"
)

// system is a way to run the members, and the load that drives them.
type system struct {
	name string
	kind harness.Kind
}

// tuned holds the settings that raise Java's throughput most: large windows and terms, touched memory, long polls.
var tuned = harness.Properties{
	"aeron.socket.so_rcvbuf":               "4m",
	"aeron.socket.so_sndbuf":               "4m",
	"aeron.rcv.initial.window.length":      "2m",
	"aeron.term.buffer.sparse.file":        "false",
	"aeron.pre.touch.mapped.memory":        "true",
	"agrona.disable.bounds.checks":         "true",
	"aeron.cluster.ingress.fragment.limit": "1024",
	"aeron.cluster.log.fragment.limit":     "1024",
	"aeron.cluster.log.channel":            "aeron:udp?term-length=16m",
	"peer.ingress":                         "aeron:udp?term-length=16m",
}

var tunedDriver = harness.Merge(tuned, harness.Properties{"aeron.threading.mode": "SHARED", "aeron.shared.idle.strategy": "yield"})

func tunedJava(threads, idle string, driver harness.Properties) harness.Kind {
	return harness.Kind{Java: true, Driver: driver, Properties: harness.Merge(tuned, harness.Properties{"peer.threads": threads, "peer.idle": idle})}
}

var systems = []system{
	{"java", harness.Kind{Java: true}},
	{"java-backoff", tunedJava("SHARED", "backoff", nil)},
	{"java-yield", tunedJava("SHARED", "yield", nil)},
	{"java-invoker", tunedJava("INVOKER", "yield", nil)},
	{"java-invoker+aeronmd", tunedJava("INVOKER", "yield", tunedDriver)},
	{"skein", harness.Kind{}},
	{"skein+aeronmd", harness.Kind{Driver: tunedDriver}},
}

var syncLevels = []int{0, 1, 2}

func systemNames() (names []string) {
	for _, s := range systems {
		names = append(names, s.name)
	}
	return names
}

func chooseSystems(names []string) []system {
	return slices.DeleteFunc(slices.Clone(systems), func(s system) bool { return !slices.Contains(names, s.name) })
}

func checkAmong[T comparable](flag string, values, allowed []T) error {
	for _, value := range values {
		if !slices.Contains(allowed, value) {
			return fmt.Errorf("%s has %v: it must be among %v", flag, value, allowed)
		}
	}
	return nil
}

// with returns the system's kind under the settings that both sides of a comparison must share.
func (s system) with(syncLevel, mtu int) harness.Kind {
	shared := harness.Properties{
		"aeron.archive.file.sync.level":         strconv.Itoa(syncLevel),
		"aeron.archive.catalog.file.sync.level": strconv.Itoa(syncLevel),
		"aeron.cluster.file.sync.level":         strconv.Itoa(syncLevel),
		"aeron.mtu.length":                      strconv.Itoa(mtu),
	}
	kind := s.kind
	kind.Properties = harness.Merge(kind.Properties, shared)
	if kind.Driver != nil {
		kind.Driver = harness.Merge(kind.Driver, shared)
	}
	return kind
}
