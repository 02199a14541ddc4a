package console

import (
	"context"
	"fmt"
	"io"
	"time"
)

// Watch calls show at each interval until ctx ends or show fails. On a terminal each text replaces the last.
func (c *Console) Watch(ctx context.Context, interval time.Duration, show func(*Console) error) error {
	for ticks := time.Tick(interval); ; {
		round := *c
		if !c.JSON {
			heading := Clock(time.Now()) + "\n"
			if isTerminal(c.Out) {
				const clearScreen = "\x1b[H\x1b[2J"
				heading = clearScreen + heading
			}
			round.Out = &headed{c.Out, heading}
		}
		if err := show(&round); ctx.Err() == nil && err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// headed holds its heading back until there is text, so that the screen is not blank while a slow member is asked.
type headed struct {
	out     io.Writer
	heading string
}

func (h *headed) Write(text []byte) (int, error) {
	if _, err := fmt.Fprint(h.out, h.heading); err != nil {
		return 0, err
	}
	h.heading = ""
	return h.out.Write(text)
}
