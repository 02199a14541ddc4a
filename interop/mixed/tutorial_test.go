package mixed

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

const tutorial = "io.aeron.samples.cluster.tutorial."

// saleroom is a cluster on the tutorial's ports, and a model of its auction.
type saleroom struct {
	t       *testing.T
	members []*member
	// hosts tells the tutorial's programs where the members are.
	hosts         harness.Properties
	winner, price int64
}

func newSaleroom(t *testing.T) *saleroom {
	testenv.Jar(t)
	// The tutorial's ports are fixed, so the test has a loopback address of its own.
	unique := testenv.Ports(t, 1)[0]
	host := fmt.Sprintf("127.%d.%d.1", unique>>8, unique&0xff)
	r := &saleroom{t: t, winner: -1, hosts: harness.Properties{"aeron.cluster.tutorial.hostnames": host + "," + host + "," + host}}
	var list string
	for id := range 3 {
		list += fmt.Sprintf("%[1]d,%[2]s:9%[1]d02,%[2]s:9%[1]d03,%[2]s:9%[1]d04,%[2]s:9%[1]d05,%[2]s:9%[1]d01|", id, host)
	}
	root := t.TempDir()
	for id := range 3 {
		r.members = append(r.members, &member{
			t: t, id: id, dir: filepath.Join(root, fmt.Sprint("node", id)),
			settings: harness.Merge(quick, harness.Properties{"aeron.cluster.members": list}),
		})
	}
	return r
}

func (r *saleroom) javaNode(m *member) []*testenv.Process {
	node := testenv.Java(r.t, tutorial+"BasicAuctionClusteredServiceNode", harness.Merge(m.properties, r.hosts, harness.Properties{
		"aeron.cluster.tutorial.nodeId": strconv.Itoa(m.id), "user.dir": filepath.Dir(m.dir),
	}))
	m.properties["aeron.dir"] += fmt.Sprintf("-%d-driver", m.id)
	return []*testenv.Process{node}
}

func (r *saleroom) goNode(m *member) []*testenv.Process {
	command := []string{testenv.Binary(r.t, "./examples/auction"), "--id", strconv.Itoa(m.id), "--dir", m.dir}
	return []*testenv.Process{testenv.Start(r.t, append(command, testenv.Defines(m.properties)...)...)}
}

// sell starts the members with member 0 as leader, has the tutorial's client bid, and shuts down at a snapshot.
func (r *saleroom) sell(javaID int, customer int64) {
	t, javaNode := r.t, r.members[javaID]
	for _, m := range r.members {
		if m.kind = r.goNode; m == javaNode {
			m.kind = r.javaNode
		}
		m.start(appoint(0))
	}
	for _, m := range r.members {
		m.awaitServing()
	}
	const bids = 30
	bidder := testenv.Java(t, tutorial+"BasicAuctionClusterClient", harness.Merge(quick, r.hosts, harness.Properties{
		"aeron.dir":                            filepath.Join(testenv.ShmDir(t), "driver"),
		"aeron.cluster.message.timeout":        "60s",
		"aeron.cluster.tutorial.customerId":    fmt.Sprint(customer),
		"aeron.cluster.tutorial.numOfBids":     fmt.Sprint(bids),
		"aeron.cluster.tutorial.bidIntervalMs": "20",
	}))
	require.NoError(t, bidder.Wait())

	var answers, replies []string
	for _, line := range bidder.Lines() {
		line = strings.ReplaceAll(line, " ", "")
		var number, price int64
		if _, err := fmt.Sscanf(line, "Sent(%d,%d,%d)", &number, new(int64), &price); err == nil {
			seen := strings.ReplaceAll(javaNode.service().AwaitLine("attemptBid"), " ", "")
			require.Contains(t, seen, fmt.Sprintf("{bestPrice=%d,currentWinningCustomerId=%d},price=%d,", r.price, r.winner, price))
			won := price > r.price
			if won {
				r.winner, r.price = customer, price
			}
			answers = append(answers, fmt.Sprintf("%d,%d,%d,%t)", number, r.winner, r.price, won))
		} else if _, reply, _ := strings.Cut(line, ","); strings.HasPrefix(line, "SessionMessage(") {
			replies = append(replies, reply)
		}
	}
	require.Len(t, answers, bids)
	// The client leaves a second after its last bid, whether or not that has been answered.
	require.NotEmpty(t, replies)
	require.Equal(t, answers[:len(replies)], replies)

	r.members[0].toggle(toggleShutdown)
	for _, m := range r.members {
		m.awaitExit()
	}
}

func TestTheTutorialRunsBesideTwoAuctionMembers(t *testing.T) {
	t.Parallel()
	r := newSaleroom(t)
	r.sell(0, 7)
	// Now Skein leads from the snapshot that Java took, and Java follows from one that Skein took.
	r.sell(1, 8)
}
