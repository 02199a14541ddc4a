package clustertool

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/testenv"
)

const termLength = 64 << 10

// fixture is a stopped member. Its log is recording 0, with snapshots 1 and 2 after one term, and 3 and 4 after two.
type fixture struct {
	Tool
	t   *testing.T
	out bytes.Buffer
}

func snapshotEntry(recordingID, position int64, serviceID int32) recordinglog.Entry {
	return recordinglog.Entry{Type: recordinglog.Snapshot, RecordingID: recordingID, LogPosition: position, ServiceID: serviceID}
}

var sortedEntries = recordinglog.Entries{
	{Type: recordinglog.Term, LogPosition: recordinglog.None, ServiceID: recordinglog.None},
	{Type: recordinglog.StandbySnapshot, RecordingID: 9, LogPosition: 64, Endpoint: "standby\x1b[2J.example.com:8010"},
	snapshotEntry(1, termLength, 0), snapshotEntry(2, termLength, recordinglog.ModuleID),
	snapshotEntry(3, 2*termLength, 0), snapshotEntry(4, 2*termLength, recordinglog.ModuleID),
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.Tool = Tool{
		Console: console.Console{Out: &f.out, Confirm: func(string) error { return nil }},
		Dir:     t.TempDir(), ArchiveDir: t.TempDir(), Timeout: testenv.Patience,
	}
	require.NoError(t, sortedEntries.Replace(disk.OS, f.Dir))
	f.changeCatalog(func(c *catalog.Catalog) (err error) {
		for id := range int64(5) {
			layout := segment.Layout{RecordingID: id, TermLength: termLength, SegmentLength: termLength}
			err = errors.Join(err, c.Add(catalog.Recording{Layout: layout, State: catalog.Valid, StopPosition: 3 * termLength, MTU: 1408}))
		}
		return err
	})
	return f
}

func (f *fixture) changeCatalog(change func(*catalog.Catalog) error) {
	c, err := catalog.Open(segment.Dir{FS: disk.OS, Path: f.ArchiveDir}, catalog.Options{Create: true})
	require.NoError(f.t, err)
	require.NoError(f.t, errors.Join(change(c), c.Close()))
}

func (f *fixture) update(id int64, change func(*catalog.Recording)) {
	f.changeCatalog(func(c *catalog.Catalog) error { return c.Update(id, change) })
}

func (f *fixture) file() []byte {
	data, err := os.ReadFile(filepath.Join(f.Dir, recordinglog.Name))
	require.NoError(f.t, err)
	return data
}

// printed runs a verb that must succeed.
func (f *fixture) printed(verb func() error) string {
	f.t.Helper()
	f.out.Reset()
	require.NoError(f.t, verb())
	return f.out.String()
}

func (f *fixture) openMark(place markfile.Place, markDir string, header clustermark.MarkFileHeader) *markfile.File {
	place.Dir = f.Dir
	mark, err := markfile.Open(native.Env(nil, testenv.Logger(f.t), nil), markfile.Config{Place: place, MarkDir: markDir, Header: header.Append(nil)})
	require.NoError(f.t, err)
	f.t.Cleanup(func() { assert.NoError(f.t, mark.Close()) })
	return mark
}

func TestSortingRestoresTheLogicalOrder(t *testing.T) {
	f := newFixture(t)
	sorted := f.file()
	assert.Contains(t, f.printed(f.Sort), "was in order")
	reversed := slices.Clone(sortedEntries)
	slices.Reverse(reversed)
	require.NoError(t, reversed.Replace(disk.OS, f.Dir))
	assert.Contains(t, f.printed(f.Sort), "Sorted")
	assert.Equal(t, sorted, f.file())
	assert.Contains(t, f.printed(f.RecordingLog), `service 0 at standby\x1b[2J.example.com:8010`)
}

func TestInvalidationStopsWhereThePurgedLogBegins(t *testing.T) {
	f := newFixture(t)
	f.update(0, func(r *catalog.Recording) { r.StartPosition = termLength })
	assert.Contains(t, f.printed(f.InvalidateLatestSnapshot), "Recovery now starts at 65536")
	before := f.file()
	assert.ErrorContains(t, f.InvalidateLatestSnapshot(), "the recorded log runs from 65536")
	assert.Equal(t, before, f.file())

	f.update(0, func(r *catalog.Recording) { r.StartPosition = 0 })
	assert.Contains(t, f.printed(f.InvalidateLatestSnapshot), "Recovery now starts at 0")
	assert.ErrorIs(t, f.InvalidateLatestSnapshot(), ErrNoSnapshot)
	assert.ErrorIs(t, f.Seed(), ErrNoSnapshot)
}

func TestValidationRetiresLostSnapshotsOnlyWhenAskedAndSafe(t *testing.T) {
	f := newFixture(t)
	lose := func(r *catalog.Recording) { r.State = catalog.Invalid }
	plan := func() error { return f.RecoveryPlan(StoredServiceCount) }
	assert.ErrorContains(t, f.RecoveryPlan(2), "does not cover 2 services")
	f.update(3, lose)
	before := f.file()
	assert.ErrorIs(t, plan(), ErrInconsistent)
	assert.ErrorIs(t, f.Validate(false), ErrInconsistent)
	assert.Contains(t, f.out.String(), "the snapshot of service 0 at log position 131072: unknown recording id: 3")
	assert.Equal(t, before, f.file())

	assert.Contains(t, f.printed(func() error { return f.Validate(true) }), "invalidated 1 snapshot")
	assert.NoError(t, f.Validate(false))
	assert.Contains(t, f.printed(plan), "at log position 65536")

	f.update(2, lose)
	f.update(0, func(r *catalog.Recording) { r.StartPosition = termLength })
	before = f.file()
	assert.ErrorIs(t, f.Validate(true), ErrInconsistent)
	assert.Contains(t, f.out.String(), "cannot start from what is left")
	assert.Equal(t, before, f.file())
}

func TestARefusalChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.update(1, func(r *catalog.Recording) { r.State = catalog.Invalid })
	before := f.file()
	repair := func() error { return f.Validate(true) }
	f.Confirm = func(string) error { return console.ErrDeclined }
	assert.ErrorIs(t, f.Seed(), console.ErrDeclined)
	assert.ErrorIs(t, repair(), console.ErrDeclined)

	f.Confirm = func(string) error { return nil }
	f.openMark(f.place(), "", clustermark.MarkFileHeader{})
	for _, verb := range []func() error{f.Sort, f.Seed, f.InvalidateLatestSnapshot, repair} {
		assert.ErrorIs(t, verb(), markfile.ErrActive)
	}
	assert.Equal(t, before, f.file())
	assert.NoFileExists(t, filepath.Join(f.Dir, backupName))

	f.Dir = t.TempDir()
	for _, verb := range []func() error{f.Sort, f.Describe, f.PID, f.Errors, f.RecordingLog} {
		assert.ErrorContains(t, verb(), "is not a cluster directory")
	}
	names, err := os.ReadDir(f.Dir)
	require.NoError(t, err)
	assert.Empty(t, names)
}

func TestMarkFilesAreFoundThroughLinksAndTheirTextIsEscaped(t *testing.T) {
	f := newFixture(t)
	elsewhere := t.TempDir()
	f.openMark(f.place(), elsewhere, clustermark.MarkFileHeader{MemberID: 2, AeronDirectory: []byte(t.TempDir())})
	service := f.openMark(markfile.Place{Kind: markfile.Container, ServiceID: 3}, elsewhere,
		clustermark.MarkFileHeader{ServiceID: 3, ServiceName: []byte("a\x1b[31m\nb")})
	service.Errors().Record(time.Now(), errors.New("out of stock"))
	require.NoError(t, service.Close())
	assert.Regexp(t, `(?s)member 2 .*, running.*service 3 .*not running.*a\\x1b\[31m\\nb`, f.printed(f.Describe))
	assert.Regexp(t, `service 3: 1 time.*\n +out of stock`, f.printed(f.Errors))
}

func TestABackupsNextQueryIsReadAndSet(t *testing.T) {
	f := newFixture(t)
	f.JSON = true
	ctx := testenv.Context(t)
	dir := testenv.EmbeddedDriver(t).Dir()
	client, err := aeron.Connect(ctx, aeron.Config{Dir: dir})
	require.NoError(t, err)
	defer client.Close()
	var deadlines []*aeron.Counter
	for clusterID := range byte(3) {
		deadline, err := client.AddCounter(ctx, clusterenv.CounterBackupQueryDeadline, []byte{clusterID, 0, 0, 0}, "deadline")
		require.NoError(t, err)
		deadline.Set(1000)
		deadlines = append(deadlines, deadline)
	}
	f.openMark(markfile.Place{Kind: markfile.Backup}, "", clustermark.MarkFileHeader{ClusterID: 1, AeronDirectory: []byte(dir)})

	assert.JSONEq(t, `{"nextQuery": "1970-01-01T00:00:01Z"}`, f.printed(func() error { return f.BackupQuery(ctx, nil) }))
	var set struct{ NextQuery time.Time }
	require.NoError(t, json.Unmarshal([]byte(f.printed(func() error { return f.BackupQuery(ctx, new(time.Hour)) })), &set))
	assert.WithinDuration(t, time.Now().Add(time.Hour), set.NextQuery, testenv.Patience)
	assert.Equal(t, []int64{1000, set.NextQuery.UnixMilli(), 1000}, []int64{deadlines[0].Get(), deadlines[1].Get(), deadlines[2].Get()})
	assert.ErrorContains(t, f.Steer(ctx, Abort), "belongs to a BACKUP")
}
