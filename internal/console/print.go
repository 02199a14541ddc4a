// Package console gives the command-line tools one way to print results, to ask and to show progress.
package console

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/skein/skein/internal/safejson"
)

// Console is a tool's user.
type Console struct {
	// Out takes results, as JSON or as text for people.
	Out  io.Writer
	JSON bool
	// Confirm returns an error unless the user agrees to what question describes.
	Confirm func(question string) error
	// Progress, if set, is told how many of the bytes of a long job are done.
	Progress func(done, total int64)
}

// Print writes value as JSON, or else calls text with a writer that lines up tab-separated columns.
func (c *Console) Print(value any, text func(w io.Writer)) error {
	if c.JSON {
		return safejson.NewEncoder(c.Out).Encode(value)
	}
	buffered := bufio.NewWriter(c.Out)
	columns := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	text(columns)
	if err := columns.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// Row writes one line of cells. Its errors come back from Print.
func Row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = escape(fmt.Sprint(cell))
	}
	_, _ = io.WriteString(w, strings.Join(texts, "\t")+"\n")
}

// escape keeps text that clients chose from moving the cursor or forging a line.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// Clock writes a time in UTC, or a dash for none.
func Clock(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.UTC().Format("2006-01-02 15:04:05Z")
}

// Size writes a length in binary units.
func Size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, units := float64(bytes)/1024, "KMGTPE"
	for ; value >= 1024; value /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, units[0])
}

// Count writes a number of things, as in "1 file" and "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
