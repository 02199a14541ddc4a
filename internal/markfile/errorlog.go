package markfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein/skein/internal/disk"
)

// A record is its length, a count, the last and first times in milliseconds and the text, aligned to 8 bytes.
const recordHeader = 24

func recordSpan(textLength int) int { return (recordHeader + textLength + 7) &^ 7 }

// Observation is one distinct error.
type Observation struct {
	Text        string
	Count       int
	First, Last time.Time
}

// Report lays errors out as Java's tools do.
func Report(observations []Observation) string {
	const date = "2006-01-02 15:04:05.000-0700"
	var out strings.Builder
	for _, o := range observations {
		fmt.Fprintf(&out, "\n%d observations from %s to %s for:\n%s\n", o.Count, o.First.Format(date), o.Last.Format(date), o.Text)
	}
	fmt.Fprintf(&out, "\n%d distinct errors observed.\n", len(observations))
	return out.String()
}

// change is a copy of a record, for the worker.
type change struct {
	Observation
	offset int
}

// write stores the length last, since a reader in another process takes it to mean that the record is whole.
func (c *change) write(file disk.File) error {
	record := le.AppendUint32(nil, uint32(recordHeader+len(c.Text)))
	record = le.AppendUint32(record, uint32(c.Count))
	record = le.AppendUint64(record, uint64(c.Last.UnixMilli()))
	record = le.AppendUint64(record, uint64(c.First.UnixMilli()))
	record = append(record, c.Text...)
	at := int64(headerLength + c.offset)
	if _, err := file.WriteAt(record[4:], at+4); err != nil {
		return err
	}
	_, err := file.WriteAt(record[:4], at)
	return err
}

// DriverErrors reads a media driver's errors, which it keeps in the same format in its cnc.dat.
func DriverErrors(fsys disk.FS, aeronDir string) ([]Observation, error) {
	// The header holds a version and the lengths of five buffers, of which the error log is the last.
	const cncHeaderLength = 128
	path := filepath.Join(aeronDir, "cnc.dat")
	header, err := disk.ReadPrefix(fsys, path, cncHeaderLength)
	if err != nil {
		return nil, err
	}
	if len(header) < cncHeaderLength || le.Uint32(header)>>16 != 0 {
		return nil, fmt.Errorf("%s is too short or of an unknown version", path)
	}
	start := int64(cncHeaderLength)
	for buffer := 1; buffer <= 4; buffer++ {
		start += int64(le.Uint32(header[4*buffer:]))
	}
	return readErrors(fsys, path, start, int64(le.Uint32(header[20:])))
}

// readErrors stops at the first record that is absent or torn.
func readErrors(fsys disk.FS, path string, start, length int64) (observations []Observation, err error) {
	file, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	var header [recordHeader]byte
	for at, end := start, min(start+length, size); at+recordHeader <= end; {
		if _, err := file.ReadAt(header[:], at); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		recordLength := int64(le.Uint32(header[:]))
		if recordLength < recordHeader || at+recordLength > end {
			break
		}
		text := make([]byte, recordLength-recordHeader)
		if _, err := file.ReadAt(text, at+recordHeader); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		observations = append(observations, Observation{
			Text: string(text), Count: int(le.Uint32(header[4:])),
			Last: time.UnixMilli(int64(le.Uint64(header[8:]))), First: time.UnixMilli(int64(le.Uint64(header[16:]))),
		})
		at += int64(recordSpan(len(text)))
	}
	return observations, nil
}
