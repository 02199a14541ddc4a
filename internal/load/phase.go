// Package load drives an echo cluster with numbered messages, checks every reply, and measures.
package load

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Limits of a phase.
const (
	// MinSize holds a message's number, its send time and its trailer.
	MinSize    = 24
	maxSize    = 16 << 20
	maxRate    = 1_000_000_000
	maxSeconds = 365 * 24 * 3600
)

// Phase is a stretch of steady load.
type Phase struct {
	// Sizes is the size or range as it was written.
	Sizes            string
	MinSize, MaxSize int
	// Window is the most messages that may be unanswered.
	Window int64
	// Rate is in messages a second. At zero, only the window holds the sender back.
	Rate     int64
	Duration time.Duration
}

// ParsePhases reads phases written as SIZE:WINDOW:RATE:SECONDS, where SIZE is a number or a range such as 32-512.
func ParsePhases(texts ...string) ([]Phase, error) {
	phases := make([]Phase, len(texts))
	for i, text := range texts {
		if err := phases[i].parse(text); err != nil {
			return nil, fmt.Errorf("phase %q: %w", text, err)
		}
	}
	return phases, nil
}

func (p *Phase) parse(text string) error {
	parts := strings.Split(text, ":")
	if len(parts) != 4 {
		return fmt.Errorf("it has %d of the 4 parts of SIZE:WINDOW:RATE:SECONDS, as in 32-512:1000:0:5", len(parts))
	}
	p.Sizes = parts[0]
	low, high, isRange := strings.Cut(p.Sizes, "-")
	if !isRange {
		high = low
	}
	smallest, err := parseInt("SIZE", low, MinSize, maxSize)
	if err != nil {
		return err
	}
	largest, err := parseInt("the end of SIZE", high, smallest, maxSize)
	if err != nil {
		return err
	}
	p.MinSize, p.MaxSize = int(smallest), int(largest)
	if p.Window, err = parseInt("WINDOW", parts[1], 1, 1<<40); err != nil {
		return err
	}
	if p.Rate, err = parseInt("RATE", parts[2], 0, maxRate); err != nil {
		return err
	}
	seconds, err := strconv.ParseFloat(parts[3], 64)
	if valid := err == nil && seconds > 0 && seconds <= maxSeconds; !valid {
		return fmt.Errorf("SECONDS is %q: it must be above 0 and at most %d", parts[3], maxSeconds)
	}
	p.Duration = time.Duration(seconds * float64(time.Second))
	return nil
}

func parseInt(name, text string, low, high int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < low || n > high {
		return 0, fmt.Errorf("%s is %q: it must be a whole number from %d to %d", name, text, low, high)
	}
	return n, nil
}

// String describes the phase for people.
func (p *Phase) String() string {
	pace := "flat out"
	if p.Rate > 0 {
		pace = fmt.Sprintf("%d a second", p.Rate)
	}
	return fmt.Sprintf("%s B, %d in flight, %s, for %v", p.Sizes, p.Window, pace, p.Duration)
}

// sizeOf scatters sizes over the range, in a way that a reply's checker can repeat.
func (p *Phase) sizeOf(sequence int64) int {
	if p.MinSize == p.MaxSize {
		return p.MinSize
	}
	return p.MinSize + int(uint32(uint64(sequence)*0x9E3779B97F4A7C15>>33)%uint32(p.MaxSize-p.MinSize+1))
}

// due is when the message after the first n of the phase is scheduled. It does not overflow in a long phase.
func (p *Phase) due(n int64) time.Duration {
	return time.Duration(n/p.Rate)*time.Second + time.Duration(n%p.Rate*int64(time.Second)/p.Rate)
}

// stamp fills in a message: its number, when it was due, and the number's complement at its very end.
func stamp(message []byte, sequence int64, due time.Duration) {
	binary.LittleEndian.PutUint64(message, uint64(sequence))
	binary.LittleEndian.PutUint64(message[8:], uint64(due))
	binary.LittleEndian.PutUint64(message[len(message)-8:], ^uint64(sequence))
}

// Sequence returns a message's number, and whether its trailer agrees.
func Sequence(message []byte) (sequence int64, intact bool) {
	if len(message) < MinSize {
		return 0, false
	}
	number := binary.LittleEndian.Uint64(message)
	return int64(number), binary.LittleEndian.Uint64(message[len(message)-8:]) == ^number
}

func dueOf(message []byte) time.Duration {
	return time.Duration(binary.LittleEndian.Uint64(message[8:]))
}
