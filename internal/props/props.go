// Package props reads settings that carry Java's property names, from -Dname=value arguments,
// properties files and environment variables, in that order of precedence.
//
// Getters never fail: they return the fallback and remember the fault, so that a caller reads
// everything it needs and then checks [Set.Err] once.
package props

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Set holds settings and tracks which of them some component knows. It is safe for concurrent use.
type Set struct {
	values    map[string]string // by property name
	variables map[string]string // by environment variable name

	mu     sync.Mutex
	known  map[string]bool
	faults []*Error
}

// New returns a Set of exactly the given values, which may be nil.
func New(values map[string]string) *Set {
	s := &Set{values: map[string]string{}, variables: map[string]string{}, known: map[string]bool{}}
	for name, value := range values {
		s.values[name] = strings.TrimSpace(value)
	}
	return s
}

// OverEnvironment returns a Set of the given values, over the process's AERON_* and SKEIN_* variables.
// An empty variable counts as unset.
func OverEnvironment(values map[string]string) *Set {
	s := New(values)
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		value = strings.TrimSpace(value)
		if value != "" && (strings.HasPrefix(name, "AERON_") || strings.HasPrefix(name, "SKEIN_")) {
			s.variables[name] = value
		}
	}
	return s
}

// Load returns a Set of name=value defines, over properties files, over the environment.
// Among defines, and among files, the last wins.
func Load(defines, files []string) (*Set, error) {
	values := map[string]string{}
	for _, path := range files {
		if err := readFile(path, values); err != nil {
			return nil, fmt.Errorf("properties file %q: %w", path, err)
		}
	}
	for _, define := range defines {
		name, value, found := strings.Cut(define, "=")
		if name = strings.TrimSpace(name); !found || name == "" {
			return nil, fmt.Errorf("invalid argument %q: want -Dname=value", "-D"+define)
		}
		values[name] = value
	}
	return OverEnvironment(values), nil
}

func readFile(path string, values map[string]string) error {
	raw, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), raw)
	if err != nil {
		return fmt.Errorf("save it as UTF-8: %w", err)
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The parser ends a continued line at CRLF, and refuses one at the very end.
	parsed, err := loader.LoadBytes(append(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), '\n'))
	if err != nil {
		return err
	}
	for _, name := range parsed.Keys() {
		values[name], _ = parsed.Get(name)
		if err := checkEntry(name, strings.TrimSpace(values[name])); err != nil {
			return err
		}
	}
	return nil
}

// checkEntry refuses slips that the format allows, and that would start a member in another directory, or with
// only the first of its peers.
func checkEntry(name, value string) error {
	switch {
	case strings.ContainsAny(name, ",|"):
		return fmt.Errorf("the line that starts %q is no setting: to continue the line before it, end that with a backslash and no space", name)
	case isOurs(name) && len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && value[0] == value[len(value)-1]:
		return fmt.Errorf("%s has quotes around its value, which would be part of it: remove them", name)
	}
	return nil
}

// Lookup returns a setting's text, and makes its name known.
func (s *Set) Lookup(name string) (string, bool) {
	s.Declare(name)
	if value, ok := s.values[name]; ok {
		return value, true
	}
	value, ok := s.variables[Variable(name)]
	return value, ok
}

// Has reports whether a setting was given, and makes its name known.
func (s *Set) Has(name string) bool {
	_, ok := s.Lookup(name)
	return ok
}

// Select returns those of the named settings that were given, and makes all the names known.
func (s *Set) Select(names ...string) map[string]string {
	selected := map[string]string{}
	for _, name := range names {
		if value, ok := s.Lookup(name); ok {
			selected[name] = value
		}
	}
	return selected
}

// Values returns a copy of the settings that were given by name, which leaves out the environment.
func (s *Set) Values() map[string]string { return maps.Clone(s.values) }

// Declare makes names known without reading them.
func (s *Set) Declare(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.known[name] = true
	}
}

// Variable returns the environment variable that stands for a property: AERON_DIR for aeron.dir.
func Variable(name string) string {
	return strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
}
