package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// printTables writes Markdown.
func (r *results) printTables(out io.Writer) {
	for _, run := range r.Runs {
		fmt.Fprintf(out, "\n%s\n", run)
	}
	var tables []string
	for _, c := range r.Cells {
		if !slices.Contains(tables, c.Table) {
			tables = append(tables, c.Table)
		}
	}
	for _, contest := range contests {
		for _, table := range tables {
			r.printContest(out, table, contest)
		}
	}
	for _, table := range tables {
		r.printOthers(out, table)
	}
	for _, failure := range r.Failures {
		fmt.Fprintf(out, "\nFailed, and left out: %s\n", failure)
	}
}

func (r *results) printContest(out io.Writer, table string, contest contest) {
	header := []string{table + contest.remark, "Skein", "Java", "Ratio", "Java's best profile", "Runs"}
	r.printTable(out, table, header, func(c cell, f figure) []string {
		own, rival := r.score(c, f, contest.subject), r.best(c, f, contest.isRival)
		switch {
		case own.runs == 0:
			return nil
		case rival.runs == 0:
			return []string{f.format(own), "", "", "", fmt.Sprint(own.runs)}
		}
		ratio := fmt.Sprintf("%.2fx", f.lead(own.median, rival.median))
		return []string{f.format(own), f.format(rival), ratio, rival.system, fmt.Sprint(own.runs, ", ", rival.runs)}
	})
}

func (r *results) printOthers(out io.Writer, table string) {
	header := []string{table, "Skein"}
	measured := slices.DeleteFunc(slices.Clone(otherSystems), func(sys system) bool {
		return !slices.ContainsFunc(r.Readings, func(s reading) bool { return s.System == sys.name })
	})
	for _, sys := range measured {
		header = append(header, sys.title)
	}
	r.printTable(out, table, header, func(c cell, f figure) []string {
		row := []string{f.format(r.score(c, f, "skein"))}
		for _, sys := range measured {
			row = append(row, f.format(r.score(c, f, sys.name)))
		}
		if strings.Join(row[1:], "") == "" {
			return nil
		}
		return row
	})
}

// printTable has a row for each figure for which columns is not nil, and prints nothing if there is none.
func (r *results) printTable(out io.Writer, table string, header []string, columns func(cell, figure) []string) {
	var rows strings.Builder
	for _, c := range r.Cells {
		for _, name := range c.Figures {
			if row := columns(c, figures[name]); c.Table == table && row != nil {
				fmt.Fprintf(&rows, "| %s: %s | %s |\n", c.Label, name, strings.Join(row, " | "))
			}
		}
	}
	if rows.Len() > 0 {
		fmt.Fprintf(out, "\n| %s |\n%s|\n%s", strings.Join(header, " | "), strings.Repeat("|---", len(header)), &rows)
	}
}

func (f figure) format(s score) string {
	if s.runs == 0 {
		return ""
	}
	// More than three digits would be noise.
	unit := math.Pow(10, max(math.Floor(math.Log10(s.median))-2, -1))
	text := number(math.Round(s.median/unit) * unit)
	if f.isRate {
		return text
	}
	return text + " µs"
}

func number(value float64) string {
	return strings.TrimSuffix(message.NewPrinter(language.English).Sprintf("%.1f", value), ".0")
}
