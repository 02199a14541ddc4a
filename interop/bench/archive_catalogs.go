package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
)

// measureCatalogs opens and lists a fresh catalog of each size, on a driver that is already running.
func (s *archiveSuite) measureCatalogs(ctx context.Context, sys archiveSystem, counts []int) (samples []sample, err error) {
	var dirs []string
	for i, count := range counts {
		dirs = append(dirs, filepath.Join(s.recordingsDir(), strconv.Itoa(i)))
		if err := writeCatalog(dirs[i], count); err != nil {
			return nil, err
		}
	}
	if sys.java {
		samples, err = s.runJava(ctx, s.properties(sys, 0), append([]string{"catalogs"}, dirs...), 2*len(dirs))
	} else {
		samples, err = s.skeinCatalogs(ctx, sys, dirs)
	}
	for i := 0; i < len(counts) && err == nil; i++ {
		if listed := samples[2*i+1].count; listed != int64(counts[i]) {
			err = fmt.Errorf("listed %d recordings of %d", listed, counts[i])
		}
	}
	return samples, err
}

// writeCatalog lists stopped, empty recordings.
func writeCatalog(dir string, count int) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	c, err := catalog.Open(segment.Dir{FS: disk.OS, Path: dir, Unsynced: true}, catalog.Options{Create: true})
	if err != nil {
		return err
	}
	const channel = "aeron:udp?endpoint=localhost:20121"
	for id := int64(0); id < int64(count) && err == nil; id++ {
		err = c.Add(catalog.Recording{
			Layout: segment.Layout{RecordingID: id, TermLength: 16 << 20, SegmentLength: 128 << 20, StreamID: 1},
			State:  catalog.Valid, MTU: 1408, StrippedChannel: channel, OriginalChannel: channel, SourceIdentity: "127.0.0.1:40000",
		})
	}
	// Otherwise an archive that syncs what it finds would pay for writing it.
	file, openErr := disk.OS.OpenFile(filepath.Join(dir, catalog.FileName), os.O_RDWR)
	if openErr != nil {
		return errors.Join(err, openErr, c.Close())
	}
	return errors.Join(err, file.Sync(), file.Close(), c.Close())
}

func (s *archiveSuite) skeinCatalogs(ctx context.Context, sys archiveSystem, dirs []string) (samples []sample, err error) {
	running, err := driver.Start(driver.Config{Dir: s.driverDir()})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, running.Close()) }()
	for i := 0; i < len(dirs) && err == nil; i++ {
		began := time.Now()
		cfg := archive.ServerConfig{Dir: dirs[i], ExternalDriver: true, Properties: s.properties(sys, 0)}
		err = withSkein(ctx, cfg, func(client *archive.Client, _ *aeron.Client) error {
			opened, listed := sample{count: 1, took: time.Since(began)}, sample{}
			began = time.Now()
			for _, err := range client.Recordings(ctx, 0) {
				if err != nil {
					return err
				}
				listed.count++
			}
			listed.took = time.Since(began)
			samples = append(samples, opened, listed)
			return nil
		})
	}
	return samples, err
}
