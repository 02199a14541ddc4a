package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/cluster/clustertest"
)

func bid(id, customer, price uint64) []byte {
	return order.AppendUint64(order.AppendUint64(order.AppendUint64(nil, id), customer), price)
}

func TestTheHighestBidStandsThroughBadBidsAndARestart(t *testing.T) {
	cluster := clustertest.New(t, newAuction)
	client := cluster.Connect()
	assert.Equal(t, append(bid(1, 7, 100), 1), client.Call(bid(1, 7, 100)))
	client.Send(bid(2, 8, 200)[:bidLength-1])
	assert.Equal(t, append(bid(3, 7, 100), 0), client.Call(bid(3, 8, 100)), "an equal bid loses")

	cluster.Snapshot()
	cluster.Restart()
	assert.Equal(t, append(bid(4, 7, 100), 0), cluster.Connect().Call(bid(4, 8, 99)))
}
