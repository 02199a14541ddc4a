package offline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/offline"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/testenv"
)

const (
	perSnapshot   = 40
	segmentLength = 64 << 10
)

// list keeps every message, and snapshots them one by one. A port of it may have either fault.
type list struct {
	items     [][]byte
	positions []int64
	onApply   func(c *service.Cluster, index int) error
	distort   func(items [][]byte) [][]byte
}

func (l *list) Apply(c *service.Cluster, m *service.Message) error {
	l.items, l.positions = append(l.items, slices.Clone(m.Data)), append(l.positions, c.LogPosition())
	m.Reply(nil)
	if l.onApply != nil {
		return l.onApply(c, len(l.items)-1)
	}
	return nil
}

func (l *list) Snapshot(w *service.SnapshotWriter) error {
	items := slices.Clone(l.items)
	if l.distort != nil {
		items = l.distort(items)
	}
	for _, item := range items {
		_ = w.WriteMessage(item) // A service that drops the error must not hide a difference.
	}
	return nil
}

func (l *list) Restore(r *service.SnapshotReader) error {
	for {
		item, err := r.ReadMessage()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		l.items = append(l.items, slices.Clone(item))
	}
}

// item is up to several fragments long, so that terms end in padding.
func item(index int) []byte { return bytes.Repeat([]byte{byte(index)}, 1+index*613%5000) }

// writeDirectory has a member take three snapshots, and one more message.
func writeDirectory(t *testing.T) (dir string, original *list) {
	dir, original = t.TempDir(), new(list)
	var endpoints []string
	for range 5 {
		endpoints = append(endpoints, testenv.Endpoint(t))
	}
	ctx := testenv.Context(t)
	member, err := cluster.Start(ctx, cluster.Config{
		Members: "0," + strings.Join(endpoints, ","), Dir: dir, Service: original, Unsynced: true,
		AeronDir: filepath.Join(testenv.ShmDir(t), "driver"), Logger: testenv.Logger(t),
		Consensus:  consensus.Config{LogChannel: "aeron:udp?term-length=64k", SessionTimeout: time.Hour, AuthoriseSnapshot: func([]byte) bool { return true }},
		Properties: map[string]string{"aeron.archive.segment.file.length": "64k", "aeron.ipc.term.buffer.length": "64k"},
	})
	require.NoError(t, err)
	defer func() { require.NoError(t, member.Close()) }()
	client, err := cluster.Connect(ctx, "0="+endpoints[0])
	require.NoError(t, err)
	defer client.Close()
	for i := range 3*perSnapshot + 1 {
		require.NoError(t, client.Send(ctx, item(i)))
		_, err := client.Receive(ctx, nil)
		require.NoError(t, err)
		if taken := int64((i + 1) / perSnapshot); (i+1)%perSnapshot == 0 {
			require.NoError(t, client.Snapshot(ctx))
			require.Eventually(t, func() bool { return member.Status().Snapshots == taken }, testenv.Patience, time.Millisecond)
		}
	}
	return dir, original
}

func TestProve(t *testing.T) {
	dir, original := writeDirectory(t)
	prove := func(t *testing.T, cfg offline.Config) (offline.Report, error) {
		cfg.Dir, cfg.Logger = dir, testenv.Logger(t)
		return offline.Prove(t.Context(), cfg)
	}
	faithful := new(list)
	whole, err := prove(t, offline.Config{Service: faithful})
	require.NoError(t, err)
	require.Len(t, whole.Matched, 3)
	assert.Equal(t, original, faithful)

	t.Run("names the first difference", func(t *testing.T) {
		last := 2*perSnapshot - 1
		change := func(items [][]byte) [][]byte {
			items[7] = slices.Concat(items[7][:3000], []byte{0xff}, items[7][3001:])
			return items
		}
		cut := func(items [][]byte) [][]byte { return slices.Replace(items, 7, 8, items[7][:5]) }
		drop := func(items [][]byte) [][]byte { return items[:last] }
		add := func(items [][]byte) [][]byte { return append(items, []byte{}) }
		for name, c := range map[string]struct {
			distort  func([][]byte) [][]byte
			anyOrder bool
			want     offline.DifferenceError
			text     string
		}{
			"a byte":  {change, false, offline.DifferenceError{Message: 7, Offset: 3000, Stored: item(7), Written: change(slices.Clone(original.items))[7]}, "from byte 3000"},
			"a cut":   {cut, false, offline.DifferenceError{Message: 7, Offset: 5, Stored: item(7), Written: item(7)[:5]}, "wrote [] (5 bytes in all)"},
			"a loss":  {drop, false, offline.DifferenceError{Message: last, Stored: item(last)}, "did not write"},
			"an item": {add, false, offline.DifferenceError{Message: last + 1, Written: []byte{}}, "lacks"},

			"a byte in any order":  {change, true, offline.DifferenceError{Message: 7, Stored: item(7)}, "did not write"},
			"an item in any order": {add, true, offline.DifferenceError{Message: last + 1, Written: []byte{}}, "lacks"},
		} {
			report, err := prove(t, offline.Config{AnyOrder: c.anyOrder, Service: &list{distort: func(items [][]byte) [][]byte {
				if len(items) == perSnapshot {
					return items
				}
				return c.distort(items)
			}}})
			difference, differs := errors.AsType[*offline.DifferenceError](err)
			require.True(t, differs, "%s: %v", name, err)
			c.want.LogPosition, c.want.RecordingID = whole.Matched[1], difference.RecordingID
			assert.Equal(t, c.want, *difference, name)
			assert.ErrorContains(t, err, c.text, name)
			assert.Equal(t, whole.Matched[:1], report.Matched, name)
		}
	})

	t.Run("accepts another order only on request", func(t *testing.T) {
		reverse := func(items [][]byte) [][]byte { slices.Reverse(items); return items }
		_, err := prove(t, offline.Config{Service: &list{distort: reverse}})
		assert.ErrorAs(t, err, new(*offline.DifferenceError))
		_, err = prove(t, offline.Config{Service: &list{distort: reverse}, AnyOrder: true})
		assert.NoError(t, err)
	})

	t.Run("takes requests, counts errors and stops at a panic", func(t *testing.T) {
		report, err := prove(t, offline.Config{Service: &list{onApply: func(c *service.Cluster, index int) error {
			require.NoError(t, errors.Join(c.Offer([]byte("x")), c.ScheduleTimer(1, c.Time()), c.Proxy().Claim(8, func([]byte) {}), c.Idle()))
			switch index {
			case 3:
				return errors.New("refused")
			case 3 * perSnapshot:
				panic("after the last snapshot")
			}
			return nil
		}}})
		crash, panicked := errors.AsType[*service.PanicError](err)
		require.True(t, panicked, err)
		assert.Equal(t, original.positions[3*perSnapshot], crash.LogPosition)
		assert.Equal(t, whole.Matched, report.Matched)
		assert.EqualValues(t, 1, report.Errors)
	})

	t.Run("skips what the members skipped", func(t *testing.T) {
		port := new(list)
		_, err := prove(t, offline.Config{Service: port, Skip: original.positions[3*perSnapshot:]})
		require.NoError(t, err)
		assert.Len(t, port.items, 3*perSnapshot)
	})

	t.Run("refuses what proves nothing", func(t *testing.T) {
		for text, cfg := range map[string]offline.Config{
			"no Service":                            {},
			"service 1 has none":                    {Service: new(list), ServiceID: 1},
			"must be from 0 to 9":                   {Service: new(list), ServiceID: -1},
			"incompatible version":                  {Service: new(list), AppVersion: 2},
			"is not an archive's directory":         {Service: new(list), ArchiveDir: t.TempDir()},
			fmt.Sprint("there are ", whole.Matched): {Service: new(list), From: 32},
			"no snapshot to compare with":           {Service: new(list), From: whole.Matched[2]},
		} {
			_, err := prove(t, cfg)
			assert.ErrorContains(t, err, text)
		}
		ctx, cancel := context.WithCancel(t.Context())
		port := &list{onApply: func(*service.Cluster, int) error { cancel(); return nil }}
		err := offline.Command(ctx, "prove", []string{"--dir", dir}, io.Discard, offline.Config{Service: port})
		assert.ErrorContains(t, err, "interrupted")
		assert.NotErrorIs(t, err, context.Canceled)
	})

	segments := segment.Dir{FS: disk.OS, Path: filepath.Join(dir, "archive")}
	t.Run("reports damage, and starts from a snapshot once the log is purged", func(t *testing.T) {
		file, err := os.OpenFile(segments.File(0, 0), os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.WriteAt([]byte("damage"), original.positions[5]-100)
		require.NoError(t, errors.Join(err, file.Close()))
		_, err = prove(t, offline.Config{Service: new(list)})
		assert.ErrorAs(t, err, new(*segment.DamageError))

		c, err := catalog.Open(segments, catalog.Options{})
		require.NoError(t, err)
		require.NoError(t, errors.Join(c.Update(0, func(r *catalog.Recording) { r.StartPosition = segmentLength }), c.Close()))
		report, err := prove(t, offline.Config{Service: new(list)})
		require.NoError(t, err)
		assert.Equal(t, offline.Report{From: whole.Matched[0], To: whole.To, Restored: true, Matched: whole.Matched}, report)
	})
}
