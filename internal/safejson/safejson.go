// Package safejson writes JSON that is safe to show on a terminal, though peers chose some of its strings.
//
// Go's encoders escape only what JSON requires, which lets through DEL, the 8-bit controls that some terminals
// obey, and the marks that reverse the direction of text.
package safejson

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
)

// NewEncoder returns an encoder that writes to [Writer].
func NewEncoder(out io.Writer) *json.Encoder { return json.NewEncoder(Writer(out)) }

// Writer escapes each character that is not printable, which changes no value. Each Write must be of whole JSON values.
func Writer(out io.Writer) io.Writer { return writer{out} }

type writer struct{ out io.Writer }

func (w writer) Write(values []byte) (int, error) {
	safe := make([]byte, 0, len(values))
	for _, r := range string(values) {
		// The encoder has escaped the controls below DEL, so those that remain lie between strings.
		if r < 0x7f || strconv.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	if _, err := w.out.Write(safe); err != nil {
		return 0, err
	}
	return len(values), nil
}
