package main

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/skein/skein/interop/harness"
)

// system is a way to run the members, and the load that drives them.
type system struct {
	name, title string
	kind        harness.Kind
	raft        bool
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

// batchingDriver also sends and receives many datagrams in a system call.
var batchingDriver = harness.Merge(tunedDriver, harness.Properties{
	"aeron.network.publication.max.messages.per.send": "16",
	"aeron.sender.io.vector.capacity":                 "16",
	"aeron.receiver.io.vector.capacity":               "16",
})

// spinningJava wants six cores or more for each member.
func spinningJava() harness.Kind {
	kind := tunedJava("DEDICATED", "spin", nil)
	for _, agent := range []string{"conductor", "sender", "receiver"} {
		kind.Properties["aeron."+agent+".idle.strategy"] = "spin"
	}
	return kind
}

// concurrentGC suits a service that allocates. The other profiles have the serial collector, whose barriers cost least.
func concurrentGC(kind harness.Kind) harness.Kind {
	kind.JavaFlags = []string{"-XX:-UseSerialGC", "-XX:+UseZGC", "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch"}
	return kind
}

func onSkeinDriver(kind harness.Kind) harness.Kind {
	kind.SkeinDriver = true
	return kind
}

var systems = []system{
	{name: "java", kind: harness.Kind{Java: true}},
	{name: "java-backoff", kind: tunedJava("SHARED", "backoff", nil)},
	{name: "java-yield", kind: tunedJava("SHARED", "yield", nil)},
	{name: "java-invoker", kind: tunedJava("INVOKER", "yield", nil)},
	{name: "java-invoker+aeronmd", kind: tunedJava("INVOKER", "yield", tunedDriver)},
	{name: "java-invoker+aeronmd16", kind: tunedJava("INVOKER", "yield", batchingDriver)},
	{name: "java-invoker-zgc", kind: concurrentGC(tunedJava("INVOKER", "yield", nil))},
	{name: "java-spin", kind: spinningJava()},
	{name: "skein"},
	{name: "skein+aeronmd", kind: harness.Kind{Driver: batchingDriver}},
}

// otherSystems put the comparison in context, and take no part in its ratios.
var otherSystems = []system{
	{name: "java+skein-driver", title: "Java on skein driver", kind: onSkeinDriver(tunedJava("INVOKER", "yield", tunedDriver))},
	{name: "raft", title: "hashicorp/raft", raft: true},
	{name: "raft-batched", title: "hashicorp/raft, batched", raft: true, kind: harness.Kind{Properties: harness.Properties{"peer.batch": "true"}}},
}

var allSystems = slices.Concat(systems, otherSystems)

var syncLevels = []int{0, 1, 2}

func systemNames() []string { return namesOf(systems) }

func namesOf(list []system) (names []string) {
	for _, s := range list {
		names = append(names, s.name)
	}
	return names
}

func chooseSystems(names []string) []system {
	return slices.DeleteFunc(slices.Clone(allSystems), func(s system) bool { return !slices.Contains(names, s.name) })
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
