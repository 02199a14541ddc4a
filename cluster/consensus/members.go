package consensus

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// MaxMembers is the largest cluster.
const MaxMembers = 15

// Member is one member's id and its UDP endpoints, each a host:port.
type Member struct {
	// ID is the number by which the others know it.
	ID int
	// Ingress is where clients send.
	Ingress string
	// Consensus carries votes and positions.
	Consensus string
	// Log receives the leader's live log.
	Log string
	// Catchup receives the part of the log that the member has missed. Its port may be 0.
	Catchup string
	// Archive is the control endpoint of the member's archive.
	Archive string
	// ArchiveResponse and EgressResponse are optional control endpoints of response channels.
	ArchiveResponse, EgressResponse string
}

// Members is a whole cluster. Every member must be given the same list.
type Members []Member

// ParseMembers reads Java's form: "id,ingress,consensus,log,catchup,archive" for each member, joined by "|".
func ParseMembers(text string) (Members, error) {
	var members Members
	for entry := range strings.SplitSeq(text, "|") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		fields := strings.Split(entry, ",")
		if len(fields) < 6 || len(fields) > 8 {
			return nil, fmt.Errorf("member %q has %d fields, but must be id,ingress,consensus,log,catchup,archive", entry, len(fields))
		}
		id, err := strconv.ParseInt(strings.TrimSpace(fields[0]), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("member %q must start with a whole number, its id", entry)
		}
		member := Member{ID: int(id)}
		for i, field := range fields[1:] {
			*member.endpoints()[i] = strings.TrimSpace(field)
		}
		members = append(members, member)
	}
	return members, members.validate()
}

var endpointNames = [...]string{"ingress", "consensus", "log", "catchup", "archive", "archive response", "egress response"}

const (
	catchupEndpoint   = 3
	requiredEndpoints = 5
)

func (m *Member) endpoints() [len(endpointNames)]*string {
	return [...]*string{&m.Ingress, &m.Consensus, &m.Log, &m.Catchup, &m.Archive, &m.ArchiveResponse, &m.EgressResponse}
}

func (ms Members) validate() error {
	if len(ms) == 0 || len(ms) > MaxMembers {
		return fmt.Errorf("the member list has %d members, but must have 1 to %d", len(ms), MaxMembers)
	}
	for i, m := range ms {
		if m.ID < 0 || m.ID > 1<<31-1 || slices.ContainsFunc(ms[:i], func(other Member) bool { return other.ID == m.ID }) {
			return fmt.Errorf("member id %d must be 0 or more, and appear once", m.ID)
		}
		for k, endpoint := range m.endpoints() {
			if (k < requiredEndpoints || *endpoint != "") && !isEndpoint(*endpoint, k == catchupEndpoint) {
				return fmt.Errorf("member %d's %s endpoint is %q, but must be host:port with a port from 1 to 65535",
					m.ID, endpointNames[k], *endpoint)
			}
		}
	}
	return nil
}

func isEndpoint(endpoint string, anyPort bool) bool {
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil || host == "" || strings.ContainsAny(host, "|,= \t\r\n") {
		return false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && (number > 0 || anyPort)
}

// String is the form that ParseMembers reads.
func (ms Members) String() string {
	entries := make([]string, len(ms))
	for i, m := range ms {
		fields := []string{strconv.Itoa(m.ID)}
		for _, endpoint := range m.endpoints() {
			fields = append(fields, *endpoint)
		}
		entries[i] = strings.TrimRight(strings.Join(fields, ","), ",")
	}
	return strings.Join(entries, "|")
}

// IngressEndpoints is what a client needs to find the cluster: "0=host:port,1=host:port,...".
func (ms Members) IngressEndpoints() string {
	entries := make([]string, len(ms))
	for i, m := range ms {
		entries[i] = strconv.Itoa(m.ID) + "=" + m.Ingress
	}
	return strings.Join(entries, ",")
}

// Find returns the member with an id.
func (ms Members) Find(id int) (Member, bool) {
	if i := slices.IndexFunc(ms, func(m Member) bool { return m.ID == id }); i >= 0 {
		return ms[i], true
	}
	return Member{}, false
}

// Hosts lists, once each, the hosts of the endpoints that members use among themselves.
func (ms Members) Hosts() []string {
	var hosts []string
	for _, m := range ms {
		for _, endpoint := range []string{m.Consensus, m.Log, m.Catchup, m.Archive} {
			hosts = append(hosts, hostOf(endpoint))
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func hostOf(endpoint string) string {
	host, _, _ := net.SplitHostPort(endpoint)
	return host
}

// anyPort lets the system choose the port on an endpoint's host.
func anyPort(endpoint string) string { return net.JoinHostPort(hostOf(endpoint), "0") }
