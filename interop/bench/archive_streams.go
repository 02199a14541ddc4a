package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/polite"
)

// withSkein runs f with a session on a new archive. The session's driver client is its second argument.
func withSkein(ctx context.Context, cfg archive.ServerConfig, f func(*archive.Client, *aeron.Client) error) (err error) {
	server, err := archive.StartServer(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	driver, err := aeron.Connect(ctx, aeron.Config{Dir: server.AeronDir(), PreTouch: true})
	if err != nil {
		return err
	}
	defer driver.Close()
	client, err := archive.Connect(ctx, driver, archive.ClientConfig{MessageTimeout: time.Minute})
	if err != nil {
		return err
	}
	defer client.Close()
	return f(client, driver)
}

func (s *archiveSuite) skeinStreams(ctx context.Context, sys archiveSystem, syncLevel int, sizes []int) (samples []sample, err error) {
	err = withSkein(ctx, archive.ServerConfig{Properties: s.properties(sys, syncLevel)}, func(client *archive.Client, driver *aeron.Client) error {
		watch := client.Watch()
		defer watch.Close()
		for _, size := range sizes {
			id, recorded, err := s.record(ctx, client, driver, size)
			if err != nil {
				return err
			}
			if _, err := watch.Await(ctx, archive.SignalStop); err != nil {
				return err
			}
			replayed, err := replay(ctx, client, id, recorded)
			if err != nil {
				return err
			}
			if err := evict(ctx, s.recordingsDir()); err != nil {
				return err
			}
			cold, err := replay(ctx, client, id, recorded)
			if err != nil {
				return err
			}
			samples = append(samples, recorded, replayed, cold)
			if _, err := client.PurgeRecording(ctx, id); err != nil {
				return err
			}
			if _, err := watch.Await(ctx, archive.SignalDelete); err != nil {
				return err
			}
		}
		return nil
	})
	return samples, err
}

// record times from the first offer until the last byte counts as recorded.
func (s *archiveSuite) record(ctx context.Context, client *archive.Client, driver *aeron.Client, size int) (id int64, m sample, err error) {
	publication, err := driver.AddExclusivePublication(ctx, s.channel(), 1)
	if err != nil {
		return id, m, err
	}
	defer publication.Close()
	if id, err = client.Record(ctx, publication.Info()); err != nil {
		return id, m, err
	}
	message := bytes.Repeat([]byte{0x5a}, size)
	var batch aeron.Batch
	began := time.Now()
	for m.bytes < s.maxMiB<<20 && time.Since(began) < s.maxTime {
		for end := m.count + int64(max(1, 1<<18/size)); m.count < end; {
			if err := offerSome(publication, &batch, message, &m.count); errors.Is(err, aeron.ErrRetry) && ctx.Err() == nil {
				yield()
			} else if err != nil {
				return id, m, errors.Join(err, ctx.Err())
			}
		}
		m.bytes = publication.Position()
	}
	err = client.AwaitRecorded(ctx, id, m.bytes)
	m.took = time.Since(began)
	return id, m, err
}

// offerSome numbers messages from sent, and offers short ones in batches, as a Go publisher in a hurry would.
func offerSome(publication *aeron.ExclusivePublication, batch *aeron.Batch, message []byte, sent *int64) error {
	const longestBatched, batchSize = 256, 8 << 10
	if len(message) > longestBatched {
		binary.LittleEndian.PutUint64(message, uint64(*sent))
		_, err := publication.Offer(message)
		if err == nil {
			*sent++
		}
		return err
	}
	for batch.Size() < batchSize {
		binary.LittleEndian.PutUint64(message, uint64(*sent)+uint64(batch.Len()))
		batch.Push(message, nil)
	}
	count, err := publication.OfferBatch(batch)
	*sent += int64(count)
	return err
}

// yield offers the core to other goroutines and, as Java's side does, to other threads.
func yield() {
	runtime.Gosched()
	polite.Yield()
}

// replay times from the first message to the last, and checks that they all come in order.
func replay(ctx context.Context, client *archive.Client, id int64, recorded sample) (m sample, err error) {
	var began time.Time
	for message, err := range client.Replay(ctx, id, "aeron:ipc", 2, archive.ReplayParams{Length: recorded.bytes}) {
		if err != nil {
			return m, err
		}
		if m.count == 0 {
			began = time.Now()
		}
		if number := int64(binary.LittleEndian.Uint64(message.Data)); number != m.count {
			return m, fmt.Errorf("the replay gave message %d in place of %d", number, m.count)
		}
		if m.count++; m.count == recorded.count {
			m.bytes, m.took = message.Position, time.Since(began)
		}
	}
	if m.count != recorded.count {
		return m, fmt.Errorf("the replay gave %d messages of %d", m.count, recorded.count)
	}
	return m, nil
}

// measureDisk writes a new file within the same bounds as a recording, and reads it back warm and then cold.
func (s *archiveSuite) measureDisk(ctx context.Context, synced bool) (samples [3]sample, err error) {
	file, err := os.Create(filepath.Join(s.dir, "plain"))
	if err != nil {
		return samples, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	block, write := bytes.Repeat([]byte{0x5a}, 1<<20), &samples[0]
	for began := time.Now(); write.bytes < s.maxMiB<<20 && write.took < s.maxTime && err == nil; write.took = time.Since(began) {
		if _, err = file.Write(block); err == nil && synced {
			err = unix.Fdatasync(int(file.Fd()))
		}
		write.bytes, err = write.bytes+int64(len(block)), errors.Join(err, ctx.Err())
	}
	for _, read := range []*sample{&samples[1], &samples[2]} {
		for began := time.Now(); read.bytes < write.bytes && err == nil; read.took = time.Since(began) {
			_, err = file.ReadAt(block, read.bytes)
			read.bytes += int64(len(block))
		}
		err = errors.Join(err, evict(ctx, s.dir))
	}
	return samples, err
}
