// Command auction is one member of a cluster that keeps the highest bid. Its messages and snapshots are laid out
// as in Aeron's auction tutorial, so it runs beside that tutorial's Java nodes and serves its Java client.
//
//	auction --id 0 --dir node0 --members 0,localhost:9002,localhost:9003,localhost:9004,localhost:9005,localhost:9001
package main

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/service"
)

// A bid is a correlation id, a customer and a price, each a little-endian int64.
// The reply is the same correlation id, the best offer, and a byte that is 1 if this bid is that offer.
const bidLength = 24

var order = binary.LittleEndian

type offer struct{ Customer, Price int64 }

type auction struct {
	best  offer
	reply [bidLength + 1]byte
}

func newAuction() *auction { return &auction{best: offer{Customer: -1}} }

func (a *auction) Apply(_ *service.Cluster, m *service.Message) error {
	if len(m.Data) < bidLength {
		return fmt.Errorf("a bid has %d bytes, but this one has %d", bidLength, len(m.Data))
	}
	bid := offer{Customer: int64(order.Uint64(m.Data[8:])), Price: int64(order.Uint64(m.Data[16:]))}
	var won byte
	if bid.Price > a.best.Price {
		a.best, won = bid, 1
	}
	reply := append(a.reply[:0], m.Data[:8]...)
	reply = order.AppendUint64(reply, uint64(a.best.Customer))
	reply = order.AppendUint64(reply, uint64(a.best.Price))
	m.Reply(append(reply, won))
	return nil
}

// Snapshot writes one message, since that is what the Java service reads.
func (a *auction) Snapshot(w *service.SnapshotWriter) error {
	message, err := binary.Append(nil, order, a.best)
	if err != nil {
		return err
	}
	return w.WriteMessage(message)
}

// Restore replaces the best offer, which is all of the state.
func (a *auction) Restore(r *service.SnapshotReader) error {
	return binary.Read(r, order, &a.best)
}

func main() {
	os.Exit(cluster.Main(cluster.Config{Service: newAuction()}))
}
