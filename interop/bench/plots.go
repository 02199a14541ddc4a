package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/skein/skein/internal/load"
)

// percentileRate is the rate whose percentiles are drawn, or else the nearest that was measured.
const percentileRate = 10_000

// series is a line through the best of some systems at each point.
type series struct {
	title string
	among func(system) bool
}

func allSeries() []series {
	only := func(name string) func(system) bool { return func(s system) bool { return s.name == name } }
	all := []series{{"Skein", only("skein")}, {"best Java", contests[0].isRival}}
	for _, sys := range otherSystems {
		all = append(all, series{sys.title, only(sys.name)})
	}
	return all
}

// colours can be told apart by the colour-blind.
var colours = []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {230, 159, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255}}

// point is where a cell's figure goes on the horizontal axis.
type point struct {
	tick   plot.Tick
	cell   cell
	figure figure
}

// fixedRates returns, for each setup that has them, its cells with a fixed rate in rising order.
func (r *results) fixedRates() (columns [][]cell) {
	for _, name := range []string{"unsynced", "synced"} {
		cells := slices.DeleteFunc(slices.Clone(r.Cells), func(c cell) bool { return c.Setup != name || c.Rate == 0 })
		if slices.SortFunc(cells, func(a, b cell) int { return a.Rate - b.Rate }); len(cells) > 0 {
			columns = append(columns, cells)
		}
	}
	return columns
}

// draw writes both plots, each with unsynced and synced side by side.
func (r *results) draw(dir, format string) error {
	columns := r.fixedRates()
	if len(columns) == 0 {
		return errors.New("there is nothing to draw: no cell of the cluster suite with a fixed rate was measured")
	}
	percentiles, byLoad := make([][]*plot.Plot, 1), make([][]*plot.Plot, 2)
	for _, cells := range columns {
		distance := func(c cell) float64 { return math.Abs(math.Log(float64(c.Rate) / percentileRate)) }
		middle := slices.MinFunc(cells, func(a, b cell) int { return cmp.Compare(distance(a), distance(b)) })
		percentiles[0] = append(percentiles[0], r.panel(middle.Table+", "+middle.Label, "percentile", percentilePoints(middle)))
		for row, name := range []string{p50, p99} {
			byLoad[row] = append(byLoad[row], r.panel(middle.Table+", "+name, "messages a second", ratePoints(cells, figures[name])))
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(r.savePanels(percentiles, dir, "latency-percentiles", format), r.savePanels(byLoad, dir, "latency-load", format))
}

func percentilePoints(c cell) (points []point) {
	for i, percentile := range load.Ladder {
		tick := plot.Tick{Value: 100 / (100 - percentile), Label: fmt.Sprint(percentile)}
		points = append(points, point{tick, c, figure{of: func(s *reading) float64 { return s.LadderMicros[i] }}})
	}
	return points
}

func ratePoints(cells []cell, f figure) (points []point) {
	for _, c := range cells {
		points = append(points, point{plot.Tick{Value: float64(c.Rate), Label: number(float64(c.Rate))}, c, f})
	}
	return points
}

func styled(i int, xys plotter.XYs) (*plotter.Line, *plotter.Scatter) {
	colour := colours[i%len(colours)]
	return &plotter.Line{XYs: xys, LineStyle: draw.LineStyle{Color: colour, Width: 1.5}},
		&plotter.Scatter{XYs: xys, GlyphStyle: draw.GlyphStyle{Color: colour, Radius: 2.5, Shape: plotutil.Shape(i)}}
}

func (r *results) panel(title, across string, points []point) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, across, "round trip, µs"
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	for i, series := range allSeries() {
		var xys plotter.XYs
		for _, point := range points {
			if best := r.best(point.cell, point.figure, series.among); best.median > 0 {
				xys = append(xys, plotter.XY{X: point.tick.Value, Y: best.median})
			}
		}
		if len(xys) > 0 {
			p.Add(styled(i, xys))
		}
	}
	var ticks plot.ConstantTicks
	for _, point := range points {
		ticks = append(ticks, point.tick)
	}
	p.X.Scale, p.X.Tick.Marker, p.X.Min, p.X.Max = plot.LogScale{}, ticks, ticks[0].Value/1.2, ticks[len(ticks)-1].Value*1.2
	// Whole decades keep the axis labelled however close the lines are.
	p.Y.Min, p.Y.Max = math.Pow(10, math.Floor(math.Log10(min(p.Y.Min, 100)))), math.Pow(10, math.Ceil(math.Log10(max(p.Y.Max, 1000))))
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
	return p
}

func decades(low, high float64) []plot.Tick {
	ticks := plot.LogTicks{}.Ticks(low, high)
	for i, tick := range ticks {
		if !tick.IsMinor() {
			ticks[i].Label = number(tick.Value)
		}
	}
	return ticks
}

func (r *results) savePanels(panels [][]*plot.Plot, dir, name, format string) error {
	const panelWidth, panelHeight, legendWidth = 290, 220, 150
	tiles := draw.Tiles{Rows: len(panels), Cols: len(panels[0]), PadX: 12, PadY: 12, PadTop: 6, PadBottom: 6, PadLeft: 6, PadRight: legendWidth}
	width, height := vg.Length(tiles.Cols*panelWidth+legendWidth), vg.Length(tiles.Rows*panelHeight)
	canvas, err := draw.NewFormattedCanvas(width, height, format)
	if err != nil {
		return err
	}
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	for row, areas := range plot.Align(panels, tiles, whole) {
		for column, area := range areas {
			panels[row][column].Draw(area)
		}
	}
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.Padding, legend.TextStyle.Font.Size = true, true, 4, 11
	for i, series := range allSeries() {
		if slices.ContainsFunc(r.Cells, func(c cell) bool { return r.best(c, figures[p50], series.among).runs > 0 }) {
			line, marks := styled(i, nil)
			legend.Add(series.title, line, marks)
		}
	}
	legend.Draw(draw.Crop(whole, width-legendWidth+10, 0, 0, -24))

	var file bytes.Buffer
	if _, err := canvas.WriteTo(&file); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name+"."+format), file.Bytes(), 0o644)
}
