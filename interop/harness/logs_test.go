package harness

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
)

// writeLog records load messages with these numbers; a negative number stands for a damaged message.
func writeLog(t *testing.T, c *Cluster, id int, numbers ...int64) {
	var log []byte
	for _, n := range numbers {
		entry := (&clustermsg.SessionMessageHeader{}).Append(make([]byte, frame.HeaderLength))
		entry = binary.LittleEndian.AppendUint64(entry, uint64(max(n, -n)))
		entry = binary.LittleEndian.AppendUint64(append(entry, make([]byte, 16)...), ^uint64(n))
		(&frame.Header{Length: len(entry), Flags: frame.Unfragmented, Type: frame.TypeData}).Put(entry)
		log = append(log, entry...)
	}
	dir := filepath.Join(c.Dir(id), "archive")
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "0-0.rec"), append(log, make([]byte, 64)...), 0o644))
}

func TestLogCheckCatchesLossDamageAndDivergence(t *testing.T) {
	c := &Cluster{Kinds: make([]Kind, 2), dir: t.TempDir()}
	once, cancel := context.WithCancel(t.Context())
	cancel()
	writeLog(t, c, 0, 1, 2, 2, 3)
	check := func(numbers ...int64) error {
		writeLog(t, c, 1, numbers...)
		_, err := c.AwaitLogs(once, 3)
		return err
	}
	require.NoError(t, check(1, 2, 2, 3, 4))
	require.ErrorContains(t, check(1, 3, 4), c.Dir(1)+" holds 1 of 3")
	require.ErrorContains(t, check(1, 2, -3), c.Dir(1)+" holds 2 of 3")
	require.ErrorContains(t, check(1, 1, 2, 3), "the logs differ")
}
