package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	"github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

// raftEcho is a state machine that writes each committed entry back to the one client.
type raftEcho struct {
	client atomic.Pointer[bufio.Writer]
}

// runRaftMember serves on the ingress endpoint of the member list, and replicates over the consensus one. A log entry is
// one message, or with peer.batch all those that arrived together.
func runRaftMember(_ context.Context, args *arguments) error {
	debug.SetGCPercent(400)
	var servers []raft.Server
	var ingress string
	for member := range strings.SplitSeq(args.members, "|") {
		fields := strings.Split(member, ",")
		if len(fields) < 3 {
			return fmt.Errorf("member %q has no ingress and consensus endpoints", member)
		}
		if fields[0] == strconv.Itoa(args.id) {
			ingress = fields[1]
		}
		servers = append(servers, raft.Server{ID: raft.ServerID(fields[0]), Address: raft.ServerAddress(fields[2])})
	}
	if ingress == "" || args.id >= len(servers) {
		return fmt.Errorf("member %d is not in the list", args.id)
	}
	echo := &raftEcho{}
	node, err := startRaft(args, servers, echo)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", ingress)
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			if node.Barrier(0).Error() == nil {
				echo.serve(node, conn, args.settings.Bool("peer.batch", false))
			}
			err = conn.Close()
		}
	}
	return err
}

func startRaft(args *arguments, servers []raft.Server, echo *raftEcho) (*raft.Raft, error) {
	cfg := raft.DefaultConfig()
	cfg.LocalID, cfg.LogLevel = servers[args.id].ID, "WARN"
	cfg.MaxAppendEntries, cfg.BatchApplyCh, cfg.SnapshotThreshold = 1024, true, math.MaxUint64
	// The first member stands soon, and the others do not unseat it when the machine is busy.
	cfg.LeaderLeaseTimeout = time.Second
	if args.id > 0 {
		cfg.HeartbeatTimeout, cfg.ElectionTimeout = 10*time.Second, 10*time.Second
	}

	var files types.VFS = fs.New()
	if args.settings.Int("aeron.archive.file.sync.level", 1, 0, 2) == 0 {
		files = unsyncedFiles{files}
	}
	if err := errors.Join(args.settings.Err(), os.MkdirAll(args.dir, 0o755)); err != nil {
		return nil, err
	}
	store, err := wal.Open(args.dir, wal.WithSegmentFiler(segment.NewFiler(args.dir, files)))
	if err != nil {
		return nil, err
	}
	// Followers are served from memory, and the cache of long entries stays within a few hundred mebibytes.
	cacheLength := 1 << 16
	if args.settings.Bool("peer.batch", false) {
		cacheLength = 1 << 10
	}
	cached, err := raft.NewLogCache(cacheLength, store)
	if err != nil {
		return nil, err
	}
	// A pipeline sends one batch each time that it is woken, so it drains a backlog at a batch every CommitTimeout.
	transport, err := raft.NewTCPTransportWithConfig(string(servers[args.id].Address), nil, &raft.NetworkTransportConfig{
		MaxPool: 3, Timeout: 10 * time.Second, MaxRPCsInFlight: 1,
	})
	if err != nil {
		return nil, err
	}
	node, err := raft.NewRaft(cfg, echo, cached, store, raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		return nil, err
	}
	return node, node.BootstrapCluster(raft.Configuration{Servers: servers}).Error()
}

// serve greets a client, and proposes its messages without waiting for them, until it hangs up.
func (e *raftEcho) serve(node *raft.Raft, conn net.Conn, batch bool) {
	e.client.Store(bufio.NewWriterSize(conn, raftChunk))
	if _, err := conn.Write([]byte{1}); err != nil {
		return
	}
	in := bufio.NewScanner(conn)
	in.Buffer(make([]byte, raftChunk), math.MaxInt32)
	in.Split(func(data []byte, _ bool) (taken int, entry []byte, _ error) {
		for n := framedLength(data); n > 0 && (batch || taken == 0); n = framedLength(data[taken:]) {
			taken += n
			entry = data[:taken]
		}
		return taken, entry, nil
	})
	for in.Scan() {
		node.Apply(bytes.Clone(in.Bytes()), 0)
	}
}

// ApplyBatch leaves a failed write for the client to notice.
func (e *raftEcho) ApplyBatch(entries []*raft.Log) []any {
	if out := e.client.Load(); out != nil {
		for _, entry := range entries {
			if entry.Type == raft.LogCommand {
				_, _ = out.Write(entry.Data)
			}
		}
		_ = out.Flush()
	}
	return make([]any, len(entries))
}

func (e *raftEcho) Apply(entry *raft.Log) any         { return e.ApplyBatch([]*raft.Log{entry})[0] }
func (*raftEcho) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (*raftEcho) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

// unsyncedFiles gives the log store, which always syncs, the like of sync level 0.
type unsyncedFiles struct{ types.VFS }

type unsyncedFile struct{ types.WritableFile }

func (u unsyncedFiles) Create(dir, name string, size uint64) (types.WritableFile, error) {
	file, err := u.VFS.Create(dir, name, size)
	return unsyncedFile{file}, err
}

func (unsyncedFile) Sync() error { return nil }
