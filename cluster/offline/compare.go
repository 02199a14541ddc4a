package offline

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
)

// excerptLength is how much of a differing message an error shows.
const excerptLength = 16

// DifferenceError is the first place at which the service's snapshot departs from a stored one.
type DifferenceError struct {
	// LogPosition is where the snapshot was taken, and RecordingID names the stored one.
	LogPosition int64 `json:"logPosition"`
	RecordingID int64 `json:"recordingId"`
	// Message counts the service's own messages from 0, and Offset is the first byte in it that differs.
	Message int `json:"message"`
	Offset  int `json:"offset"`
	// Stored and Written are that message in each snapshot, or nil where a snapshot lacks it.
	// With AnyOrder, one of them is always nil.
	Stored  []byte `json:"stored"`
	Written []byte `json:"written"`
}

// Error says where the snapshots differ.
func (d *DifferenceError) Error() string {
	var how string
	switch {
	case d.Stored == nil:
		how = fmt.Sprintf("the service wrote %s, which the stored snapshot lacks", excerpt(d.Written, 0))
	case d.Written == nil:
		how = fmt.Sprintf("the stored snapshot has %s, which the service did not write", excerpt(d.Stored, 0))
	default:
		how = fmt.Sprintf("from byte %d the stored one has %s, and the service wrote %s",
			d.Offset, excerpt(d.Stored, d.Offset), excerpt(d.Written, d.Offset))
	}
	return fmt.Sprintf("the snapshot at log position %d (recording %d) differs in message %d: %s", d.LogPosition, d.RecordingID, d.Message, how)
}

func excerpt(message []byte, offset int) string {
	shown, more := message[offset:], ""
	if len(shown) > excerptLength {
		shown, more = shown[:excerptLength], " ..."
	}
	return fmt.Sprintf("[% x%s] (%d bytes in all)", shown, more, len(message))
}

// keep copies a message so that even an empty one is not nil.
func keep(message []byte) []byte { return append([]byte{}, message...) }

type (
	// storedMessages returns io.EOF after the last.
	storedMessages func() ([]byte, error)
	// writtenMessages has the service take a snapshot, which ends with take's first error.
	writtenMessages func(take func(message []byte) error) error
)

func compareInOrder(next storedMessages, write writtenMessages) error {
	index := 0
	err := write(func(written []byte) error {
		stored, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return &DifferenceError{Message: index, Written: keep(written)}
		case err == nil && !bytes.Equal(stored, written):
			offset := 0
			for offset < min(len(stored), len(written)) && stored[offset] == written[offset] {
				offset++
			}
			return &DifferenceError{Message: index, Offset: offset, Stored: keep(stored), Written: keep(written)}
		}
		index++
		return err
	})
	if err != nil {
		return err
	}
	stored, err := next()
	if err == nil {
		return &DifferenceError{Message: index, Stored: keep(stored)}
	}
	return unlessEOF(err)
}

// compareInAnyOrder names the first stored message that the service did not write, or else the first that it added.
// For that, the service writes its snapshot a second time.
func compareInAnyOrder(next storedMessages, write writtenMessages) error {
	unmatched, left := map[[sha256.Size]byte]int{}, 0
	err := write(func(written []byte) error {
		unmatched[sha256.Sum256(written)]++
		left++
		return nil
	})
	if err != nil {
		return err
	}
	for index := 0; err == nil; index++ {
		var stored []byte
		if stored, err = next(); err == nil {
			sum := sha256.Sum256(stored)
			if unmatched[sum] == 0 {
				return &DifferenceError{Message: index, Stored: keep(stored)}
			}
			unmatched[sum]--
			left--
		}
	}
	if err = unlessEOF(err); err != nil || left == 0 {
		return err
	}
	index := 0
	err = write(func(written []byte) error {
		if unmatched[sha256.Sum256(written)] > 0 {
			return &DifferenceError{Message: index, Written: keep(written)}
		}
		index++
		return nil
	})
	return cmp.Or(err, errors.New("the service wrote two different snapshots of one state"))
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
