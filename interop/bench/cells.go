package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/interop/harness"
)

// setup is a cluster, started once for all of its cells.
type setup struct {
	name, table string
	// remark ends the label of each cell.
	remark                  string
	members, syncLevel, mtu int
	// systems are those that may run it, and properties are for them all.
	systems    []string
	properties harness.Properties
	// memberJob and loadJob, unless empty, are the jobs of benchpeer that take the place of Skein's usual programs.
	memberJob, loadJob string
	// unordered says that the load's messages do not reach the log in the order of their numbers.
	unordered bool
	cells     []cell
}

// cell is a kind of work. It is saved with its results, so that a report needs nothing else.
type cell struct {
	Setup   string   `json:"setup"`
	Name    string   `json:"name"`
	Table   string   `json:"table"`
	Label   string   `json:"label"`
	Size    string   `json:"size"`
	Window  int      `json:"window"`
	Rate    int      `json:"rate"`
	Figures []string `json:"figures"`
	// Stretch multiplies the time for which it is measured.
	Stretch int `json:"stretch"`
}

func (c cell) id() string { return c.Setup + "/" + c.Name }

func (c cell) phase(length time.Duration) string {
	return fmt.Sprintf("%s:%d:%d:%g", c.Size, c.Window, c.Rate, length.Seconds())
}

const (
	mostMessagesInFlight = 1 << 16
	mostBytesInFlight    = 4 << 20
	usualMTU             = 1408
)

// flatOut takes a size or a range that checkSizes has passed.
func flatOut(size string) cell {
	phases, _ := load.ParsePhases(size + ":1:0:1")
	low, high := phases[0].MinSize, phases[0].MaxSize
	label := bytesLabel(low)
	if low != high {
		label = fmt.Sprintf("%s to %s mixed", label, bytesLabel(high))
	}
	window := min(max(2*mostBytesInFlight/(low+high), 1), mostMessagesInFlight)
	return cell{Name: size, Label: label, Size: size, Window: window, Figures: []string{perSecond}, Stretch: 1}
}

func bytesLabel(n int) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprint(n>>20, " MiB")
	case n%(1<<10) == 0:
		return fmt.Sprint(n>>10, " KiB")
	}
	return fmt.Sprint(n, " B")
}

func checkSizes(flag string, sizes []string) error {
	for _, size := range sizes {
		if _, err := load.ParsePhases(size + ":1:0:1"); err != nil {
			return fmt.Errorf("%s has %q: %w", flag, size, err)
		}
	}
	return nil
}

var oneInFlight = cell{Name: "one", Label: "one in flight", Size: "32", Window: 1, Figures: []string{p50, p99}, Stretch: 1}

func atRate(rate int) cell {
	c := oneInFlight
	c.Name, c.Label, c.Window, c.Rate = fmt.Sprint("at", rate), fmt.Sprintf("at %s a second", number(float64(rate))), mostMessagesInFlight, rate
	if rate < 2000 {
		c.Stretch = 2 // for enough round trips beyond the 99th percentile
	}
	return c
}

// together is n callers or sessions, each with one message in flight.
func together(n int) cell {
	return cell{Name: strconv.Itoa(n), Label: strconv.Itoa(n), Size: "32", Window: n, Figures: []string{perSecond, p50, p99}, Stretch: 1}
}

func each[T any](values []T, makeCell func(T) cell) (cells []cell) {
	for _, value := range values {
		cells = append(cells, makeCell(value))
	}
	return cells
}

func clusterSetups(sizes, jumboSizes []string, rates []int) []setup {
	cells := slices.Concat(each(sizes, flatOut), []cell{oneInFlight}, each(rates, atRate))
	all := slices.DeleteFunc(namesOf(allSystems), func(name string) bool { return name == "java-invoker-zgc" })
	contestants := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(namesOf(otherSystems), name) })
	return []setup{
		{name: "unsynced", table: "Unsynced", members: 3, mtu: usualMTU, systems: all, cells: cells},
		{name: "mtu8192", table: "Unsynced", remark: ", MTU 8192", members: 3, mtu: 8192, systems: contestants, cells: each(jumboSizes, flatOut)},
		{name: "synced", table: "Synced", members: 3, syncLevel: 1, mtu: usualMTU, systems: all, cells: cells},
	}
}

func interfaceSetups() []setup {
	const sessions = 100
	tuned := []string{"java-backoff", "java-yield", "java-invoker", "java-invoker+aeronmd16", "java-spin", "skein"}
	onOneDriver := []string{"java-invoker+aeronmd16", "skein+aeronmd"}
	basics := []cell{flatOut("32"), flatOut("1024"), oneInFlight}
	oneCaller, tails := oneInFlight, atRate(20_000)
	oneCaller.Label = "1"
	tails.Figures, tails.Stretch = []string{p50, p99, p999}, 4

	setups := []setup{
		{name: "callers", remark: " calling `Client`", loadJob: "callers-load", unordered: true, cells: []cell{oneCaller, together(64)}},
		{name: "sessions", remark: " sessions", loadJob: "sessions-load", cells: []cell{together(sessions)}, properties: harness.Properties{
			"peer.sessions": strconv.Itoa(sessions), "aeron.cluster.max.sessions": "1000", "aeron.cluster.session.timeout": "60s",
		}},
		{name: "five", remark: ", five members", members: 5, cells: basics},
		{name: "large", cells: []cell{flatOut("65536"), flatOut("1048576")}, properties: harness.Properties{"aeron.term.buffer.length": "16m"}},
		{
			name: "garbage", remark: ", allocating", memberJob: "garbage-member", cells: []cell{tails},
			systems: append(slices.Clone(tuned), "java-invoker-zgc"), properties: harness.Properties{"peer.garbage": "true"},
		},
	}
	for i := range setups {
		s := &setups[i]
		s.table, s.mtu, s.members = "Interfaces", usualMTU, max(s.members, 3)
		if s.systems == nil {
			s.systems = tuned
		}
	}
	for _, medium := range []struct{ name, remark string }{{"ipc", ", IPC"}, {"udp", ", UDP"}} {
		setups = append(setups, setup{
			name: medium.name, table: "Bindings", remark: medium.remark, mtu: usualMTU, systems: onOneDriver,
			loadJob: "bare-load", properties: harness.Properties{"peer.bare": medium.name}, cells: basics,
		})
	}
	return setups
}

// placedCells returns the cells with the setup's name, table and remark.
func (s *setup) placedCells() []cell {
	return each(s.cells, func(c cell) cell {
		c.Setup, c.Table, c.Label = s.name, s.table, c.Label+s.remark
		return c
	})
}
