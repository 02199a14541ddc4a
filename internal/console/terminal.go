package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// ErrDeclined says that a change was not confirmed, and that nothing was changed.
var ErrDeclined = errors.New("nothing was changed")

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Ask returns a Console.Confirm that asks at the terminal. With no terminal it declines, so that a script
// cannot agree by accident.
func Ask(ctx context.Context, in io.Reader, out io.Writer) func(question string) error {
	return func(question string) error {
		if !isTerminal(in) {
			return fmt.Errorf("%w; pass --yes to do this:\n%s", ErrDeclined, question)
		}
		if _, err := fmt.Fprintf(out, "%s\nGo ahead? [y/N] ", Paragraph(question)); err != nil {
			return err
		}
		answer := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(in).ReadString('\n')
			answer <- strings.ToLower(strings.TrimSpace(line))
		}()
		select {
		case text := <-answer:
			if slices.Contains([]string{"y", "yes"}, text) {
				return nil
			}
		case <-ctx.Done():
		}
		return ErrDeclined
	}
}

// Bar returns a Console.Progress that draws a bar on a terminal, or nil when out is not one.
func Bar(out io.Writer) func(done, total int64) {
	if !isTerminal(out) {
		return nil
	}
	var bar *progressbar.ProgressBar
	return func(done, total int64) {
		if bar == nil {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(out), progressbar.OptionShowBytes(true),
				progressbar.OptionUseIECUnits(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
		// A bar that cannot be drawn is no reason to stop the work.
		_ = bar.Set64(done)
	}
}
