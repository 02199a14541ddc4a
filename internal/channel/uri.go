// Package channel parses and builds Aeron channel URIs, such as aeron:udp?endpoint=host:9000|mtu=8k.
package channel

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/skein/skein/internal/frame"
)

// MaxLength is the longest URI that a driver accepts.
const MaxLength = 4095

const (
	scheme    = "aeron:"
	spyPrefix = "aeron-spy:"
)

// ErrInvalid matches every error of this package.
var ErrInvalid = errors.New("invalid channel")

// Aeron has no quoting, so a character that would end a key, a value or a C string is replaced for good.
var (
	valueEscaper = strings.NewReplacer("|", "%7C", "\x00", "%00")
	keyEscaper   = strings.NewReplacer("|", "%7C", "\x00", "%00", "=", "%3D")
)

// URI is a channel. It is immutable: methods return changed copies. Parameters keep their order.
type URI struct {
	// Media is MediaUDP or MediaIPC.
	Media string

	spy bool
	// params is key=value pairs joined by bars, with each key once.
	params string
}

// UDP is aeron:udp with no parameters.
func UDP() URI { return URI{Media: MediaUDP} }

// IPC is aeron:ipc with no parameters.
func IPC() URI { return URI{Media: MediaIPC} }

// Parse checks the syntax of text, but not the names or values of its parameters.
// As in the drivers, the last of two parameters with one name wins.
func Parse(text string) (URI, error) {
	if len(text) > MaxLength {
		return URI{}, fmt.Errorf("%w: %d bytes long, at most %d allowed", ErrInvalid, len(text), MaxLength)
	}
	invalid := func(why string) (URI, error) { return URI{}, fmt.Errorf("%w %q: %s", ErrInvalid, text, why) }
	if strings.ContainsRune(text, 0) {
		return invalid("it holds a NUL byte")
	}
	rest, spy := strings.CutPrefix(text, spyPrefix)
	rest, ok := strings.CutPrefix(rest, scheme)
	media, query, _ := strings.Cut(rest, "?")
	if !ok || (media != MediaUDP && media != MediaIPC) {
		return invalid("it must start with aeron:udp or aeron:ipc, then ? before any parameters")
	}
	u := URI{Media: media, spy: spy}
	if query == "" {
		return u, nil
	}
	var pairs []string
	index := map[string]int{}
	for pair := range strings.SplitSeq(strings.TrimSuffix(query, "|"), "|") {
		key, _, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return invalid(fmt.Sprintf("parameter %q is not name=value", pair))
		}
		if i, seen := index[key]; seen {
			pairs[i] = pair
			continue
		}
		index[key] = len(pairs)
		pairs = append(pairs, pair)
	}
	u.params = strings.Join(pairs, "|")
	return u, nil
}

// String is the text to give to a driver.
func (u URI) String() string {
	text := scheme + u.Media
	if u.spy {
		text = spyPrefix + text
	}
	if u.params != "" {
		text += "?" + u.params
	}
	return text
}

// IsIPC reports whether the channel is in shared memory.
func (u URI) IsIPC() bool { return u.Media == MediaIPC }

// IsSpy reports whether the channel reads a local UDP publication's log in place of the network.
func (u URI) IsSpy() bool { return u.spy }

// Spy is the channel with the aeron-spy: prefix.
func (u URI) Spy() URI {
	u.spy = true
	return u
}

// WithoutSpy is the channel without the aeron-spy: prefix.
func (u URI) WithoutSpy() URI {
	u.spy = false
	return u
}

// All yields the parameters in order.
func (u URI) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for pair := range strings.SplitSeq(u.params, "|") {
			if key, value, ok := strings.Cut(pair, "="); ok && !yield(key, value) {
				return
			}
		}
	}
}

func (u URI) lookup(key string) (string, bool) {
	for k, value := range u.All() {
		if k == key {
			return value, true
		}
	}
	return "", false
}

// Get is the value of a parameter, or "" when it is absent.
func (u URI) Get(key string) string {
	value, _ := u.lookup(key)
	return value
}

// Has reports whether a parameter is present.
func (u URI) Has(key string) bool {
	_, ok := u.lookup(key)
	return ok
}

// Int reads a parameter as a decimal number. An absent one is zero.
func (u URI) Int(key string) (int64, error) {
	value, ok := u.lookup(key)
	if !ok {
		return 0, nil
	}
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %s=%q is not a whole number", ErrInvalid, key, value)
	}
	return n, nil
}

// Size reads a parameter as a number of bytes with an optional k, m or g. An absent one is zero.
func (u URI) Size(key string) (int64, error) {
	value, ok := u.lookup(key)
	if !ok {
		return 0, nil
	}
	digits, shift := strings.ToLower(value), 0
	for i, suffix := range []string{"k", "m", "g"} {
		if cut, found := strings.CutSuffix(digits, suffix); found {
			digits, shift = cut, 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64>>shift {
		return 0, fmt.Errorf("%w: %s=%q is not a size such as 4096, 64k, 16m or 1g", ErrInvalid, key, value)
	}
	return n << shift, nil
}

// With sets a parameter. A bar in value becomes %7C and a NUL %00, so a value can never add or hide
// another parameter. An empty key changes nothing.
func (u URI) With(key, value string) URI {
	if key == "" {
		return u
	}
	key = keyEscaper.Replace(key)
	set := key + "=" + valueEscaper.Replace(value)
	pairs := u.pairs(func(string) bool { return true })
	if i := slices.IndexFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, key+"=") }); i >= 0 {
		pairs[i] = set
	} else {
		pairs = append(pairs, set)
	}
	u.params = strings.Join(pairs, "|")
	return u
}

// WithInt sets a parameter to a number.
func (u URI) WithInt(key string, value int64) URI { return u.With(key, strconv.FormatInt(value, 10)) }

// WithDefault sets a parameter unless it is present.
func (u URI) WithDefault(key, value string) URI {
	if u.Has(key) {
		return u
	}
	return u.With(key, value)
}

// Without drops the named parameters.
func (u URI) Without(keys ...string) URI {
	u.params = strings.Join(u.pairs(func(key string) bool { return !slices.Contains(keys, key) }), "|")
	return u
}

// Only drops all but the named parameters.
func (u URI) Only(keys ...string) URI {
	u.params = strings.Join(u.pairs(func(key string) bool { return slices.Contains(keys, key) }), "|")
	return u
}

func (u URI) pairs(keep func(key string) bool) []string {
	var pairs []string
	for key, value := range u.All() {
		if keep(key) {
			pairs = append(pairs, key+"="+value)
		}
	}
	return pairs
}

// AtPosition makes an exclusive publication on this channel start at position.
func (u URI) AtPosition(position int64, initialTermID, termLength int32) URI {
	termID, termOffset := frame.Locate(position, initialTermID, termLength)
	return u.WithInt(InitialTermID, int64(initialTermID)).
		WithInt(TermID, int64(termID)).
		WithInt(TermOffset, int64(termOffset)).
		WithInt(TermLength, int64(termLength))
}

// WithResolvedPort fills in what a subscription was bound to: the port when the endpoint's is 0, or the
// whole of resolved when there is no endpoint.
func (u URI) WithResolvedPort(resolved string) URI {
	host, wildcard := strings.CutSuffix(u.Get(Endpoint), ":0")
	if colon := strings.LastIndexByte(resolved, ':'); wildcard && colon >= 0 {
		return u.With(Endpoint, host+resolved[colon:])
	}
	return u.WithDefault(Endpoint, resolved)
}
