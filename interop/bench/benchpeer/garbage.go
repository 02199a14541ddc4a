package main

import "github.com/skein/skein/cluster/service"

// garbageService is an echo that allocates 4 KiB of linked objects for each message, and keeps the latest 64 MiB.
// cluster.GarbageService is its twin in Java.
type garbageService struct {
	live   [16384]*node
	oldest int
}

type node struct {
	next *node
	data []byte
}

func (s *garbageService) Apply(_ *service.Cluster, m *service.Message) error {
	var list *node
	for range 16 {
		list = &node{list, make([]byte, 224)}
	}
	s.live[s.oldest], s.oldest = list, (s.oldest+1)%len(s.live)
	m.Reply(m.Data)
	return nil
}

func (*garbageService) Snapshot(*service.SnapshotWriter) error { return nil }
func (*garbageService) Restore(*service.SnapshotReader) error  { return nil }
