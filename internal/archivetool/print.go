package archivetool

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// print writes value as JSON, or else calls text with a writer that lines up tab-separated columns.
func (t *Tool) print(value any, text func(w io.Writer)) error {
	if t.JSON {
		return json.NewEncoder(t.Out).Encode(value)
	}
	buffered := bufio.NewWriter(t.Out)
	columns := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	text(columns)
	if err := columns.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// row writes one line of cells. Its errors come back from print.
func row(w io.Writer, cells ...any) {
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

func clock(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.UTC().Format("2006-01-02 15:04:05Z")
}

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, units := float64(bytes)/1024, "KMGTPE"
	for ; value >= 1024; value /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", value, units[0])
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
