package console

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
)

// ErrorLog is the distinct errors of one component.
type ErrorLog struct {
	Component string
	Errors    []markfile.Observation
}

// LoggedError is one distinct error, as PrintErrors gives it in JSON.
type LoggedError struct {
	Component string    `json:"component"`
	Count     int       `json:"count"`
	First     time.Time `json:"first"`
	Last      time.Time `json:"last"`
	Text      string    `json:"text"`
}

// PrintErrors prints the logs, and then that of the driver in aeronDir if it is still there.
func (c *Console) PrintErrors(aeronDir string, logs ...ErrorLog) error {
	ofDriver, err := markfile.DriverErrors(disk.OS, aeronDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("read the errors of the driver in %q: %w", aeronDir, err)
	}
	logged := []LoggedError{}
	for _, log := range append(slices.Clip(logs), ErrorLog{"driver", ofDriver}) {
		for _, o := range log.Errors {
			logged = append(logged, LoggedError{log.Component, o.Count, o.First.UTC(), o.Last.UTC(), o.Text})
		}
	}
	return c.Print(logged, func(w io.Writer) {
		for _, e := range logged {
			Row(w, fmt.Sprintf("%s: %s from %s to %s", e.Component, Count(e.Count, "time"), Clock(e.First), Clock(e.Last)))
			for line := range strings.SplitSeq(strings.TrimSpace(e.Text), "\n") {
				Row(w, "    "+strings.ReplaceAll(line, "\t", "  "))
			}
		}
		Row(w, Count(len(logged), "distinct error"))
	})
}
