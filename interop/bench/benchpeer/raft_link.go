package main

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/load"
)

const (
	// raftChunk is how much goes through a socket in one call.
	raftChunk = 256 << 10
	// prefixLength is that of the length before each message.
	prefixLength = 4
)

// framedLength is the length of the first message in data with its prefix, or 0 if it is not all there.
func framedLength(data []byte) int {
	if len(data) >= prefixLength {
		if n := prefixLength + int(binary.LittleEndian.Uint32(data)); n <= len(data) {
			return n
		}
	}
	return 0
}

// raftLink is a TCP connection to the leader. Like the other loads, it uses its socket on the load's own thread.
type raftLink struct {
	// socket keeps fd open.
	socket     *os.File
	fd, leader int
	out, in    []byte
}

// dialRaft goes round the members until one greets it, which only a leader does.
func dialRaft(_ context.Context, args *arguments) (load.Link, error) {
	members, err := clusterclient.ParseEndpoints(args.ingress)
	if err != nil {
		return nil, err
	}
	for i, start := 0, time.Now(); time.Since(start) < time.Minute; i = (i + 1) % len(members) {
		var socket *os.File
		if socket, err = greetedBy(members[i].Endpoint); err == nil {
			return &raftLink{socket: socket, fd: int(socket.Fd()), leader: i}, nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil, errors.Join(errors.New("no member leads"), err)
}

func greetedBy(endpoint string) (*os.File, error) {
	conn, err := net.DialTimeout("tcp", endpoint, time.Second)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn).File()
}

func (l *raftLink) Offer(message []byte) error {
	if len(l.out) >= raftChunk {
		return client.ErrRetry
	}
	l.out = append(binary.LittleEndian.AppendUint32(l.out, uint32(len(message))), message...)
	return nil
}

func (l *raftLink) Poll(handler func(client.Message)) (work int, err error) {
	if len(l.out) > 0 {
		if work, err = unix.SendmsgN(l.fd, l.out, nil, nil, unix.MSG_DONTWAIT); err != nil && !errors.Is(err, unix.EAGAIN) {
			return 0, err
		}
		l.out = slices.Delete(l.out, 0, work)
	}
	l.in = slices.Grow(l.in, raftChunk)
	read, _, err := unix.Recvfrom(l.fd, l.in[len(l.in):cap(l.in)], unix.MSG_DONTWAIT)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return work, nil
	case err != nil:
		return 0, err
	case read == 0:
		return 0, io.ErrUnexpectedEOF
	}
	rest := l.in[:len(l.in)+read]
	for n := framedLength(rest); n > 0; n = framedLength(rest) {
		handler(client.Message{Data: rest[prefixLength:n]})
		rest = rest[n:]
	}
	l.in = append(l.in[:0], rest...)
	return work + read, nil
}

func (l *raftLink) Wait(timeout time.Duration) {
	socket, limit := unix.PollFd{Fd: int32(l.fd), Events: unix.POLLIN}, unix.NsecToTimespec(max(timeout, 0).Nanoseconds())
	if len(l.out) > 0 {
		socket.Events |= unix.POLLOUT
	}
	_, _ = unix.Ppoll([]unix.PollFd{socket}, &limit, nil) // Poll meets the same errors
}

func (l *raftLink) LeaderID() int { return l.leader }
