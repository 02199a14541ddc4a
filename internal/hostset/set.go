// Package hostset says whether traffic comes from one of a set of hosts. Source addresses can be forged, so
// this is a guard against mistakes, and not authentication.
package hostset

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// EntryForms completes the sentence "an entry must be ...".
const EntryForms = "a host name, an address or a CIDR range, without a port"

// IPC is the source identity, and the host, of an image in shared memory.
const IPC = "aeron:ipc"

const (
	// addressLife is how long a name's addresses are trusted without looking it up again.
	addressLife = time.Minute
	// lookupPause keeps strangers from causing a look-up with each knock.
	lookupPause = time.Second
)

// Set holds names, addresses and ranges. Its methods may block on name
// resolution, and are safe for concurrent use.
type Set struct {
	lookup func(name string) ([]string, error)
	ranges []netip.Prefix
	names  []*hostName
}

type hostName struct {
	name string

	mu        sync.Mutex
	addresses []string
	resolved  time.Time
}

func parseRange(entry string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(strings.Trim(entry, "[]")); err == nil {
		address = address.Unmap().WithZone("")
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(entry)
	return prefix, err == nil
}

// ValidEntry reports whether entry has one of EntryForms.
func ValidEntry(entry string) bool {
	_, isRange := parseRange(entry)
	return isRange || entry != "" && !strings.ContainsAny(entry, ":/*, ")
}

// Host takes the port off an endpoint or a source identity, and spells an address one way.
func Host(endpoint string) string {
	if host, _, err := net.SplitHostPort(endpoint); err == nil && endpoint != IPC {
		return canonical(host)
	}
	return canonical(endpoint)
}

// IsLocal reports whether a result of Host is IPC or a loopback address.
func IsLocal(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == IPC || address.IsLoopback()
}

func canonical(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return host
}

// New looks nothing up yet.
func New(entries []string, lookup func(string) ([]string, error)) *Set {
	s := &Set{lookup: lookup}
	for _, entry := range entries {
		if prefix, ok := parseRange(entry); ok {
			s.ranges = append(s.ranges, prefix)
		} else {
			s.names = append(s.names, &hostName{name: entry})
		}
	}
	return s
}

// Resolve returns the canonical addresses of a name or an address.
func (s *Set) Resolve(host string) ([]string, error) {
	if _, err := netip.ParseAddr(host); err == nil {
		return []string{canonical(host)}, nil
	}
	found, err := s.lookup(host)
	addresses := make([]string, len(found))
	for i, address := range found {
		addresses[i] = canonical(address)
	}
	return addresses, err
}

// Contains takes a result of Host. On a miss it looks the names up again, since a host may have moved.
func (s *Set) Contains(host string, now time.Time) bool {
	address, _ := netip.ParseAddr(host)
	return slices.ContainsFunc(s.ranges, func(p netip.Prefix) bool { return p.Contains(address) }) ||
		slices.ContainsFunc(s.names, func(n *hostName) bool {
			has, age := n.has(host, now)
			return has && age < addressLife
		}) ||
		slices.ContainsFunc(s.names, func(n *hostName) bool {
			if _, age := n.has(host, now); age >= lookupPause {
				s.refresh(n, now)
			}
			has, _ := n.has(host, now)
			return has
		})
}

func (n *hostName) has(host string, now time.Time) (has bool, age time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.addresses, host), now.Sub(n.resolved)
}

// refresh keeps the old addresses when the look-up fails, so that a resolver's outage shuts nobody out.
func (s *Set) refresh(n *hostName, now time.Time) {
	addresses, err := s.Resolve(n.name)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.resolved = now; err == nil {
		n.addresses = addresses
	}
}
