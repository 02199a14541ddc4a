package cluster_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

func TestAMemberThatReturnsOnAnotherAddressRejoins(t *testing.T) {
	t.Parallel()
	// The namespaces give the test its own hosts file, and no name server to fall back on.
	if !testenv.InOwnNetwork(t, `ip link set lo up; f=$(mktemp); mount --bind "$f" /etc/hosts; rm "$f"`) {
		return
	}
	addresses := []string{"127.0.0.10", "127.0.0.11", "127.0.0.12"}
	publish := func() {
		hosts := "127.0.0.1 localhost\n"
		for id, address := range addresses {
			if address != "" {
				hosts += fmt.Sprintf("%s member%d.test\n", address, id)
			}
		}
		require.NoError(t, os.WriteFile("/etc/hosts", []byte(hosts), 0o600))
	}
	publish()
	s := startSite(t, 3, func(m *member) {
		list := slices.Clone(m.site.list)
		for id := range list {
			for _, endpoint := range []*string{&list[id].Consensus, &list[id].Log, &list[id].Catchup, &list[id].Archive} {
				*endpoint = strings.Replace(*endpoint, "127.0.0.1", fmt.Sprintf("member%d.test", id), 1)
			}
		}
		m.cfg.Members = list.String()
	})
	u := s.connect()
	u.add("before")

	moved := s.leader()
	addresses[moved.cfg.ID] = ""
	publish()
	moved.stop()
	u.awaitNewLeader()
	u.add("meanwhile")
	s.awaitLog("address re-resolution failed")

	addresses[moved.cfg.ID] = "127.0.0.20"
	publish()
	moved.start()
	s.awaitEntries("before", "meanwhile")
}
