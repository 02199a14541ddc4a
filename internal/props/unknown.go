package props

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// buildVariable locates the C library for the build, and is no setting.
const buildVariable = "AERON_HOME"

// WarnUnknown logs a warning, with the nearest known name, for each aeron.* or skein.* setting
// that no component has read or declared. Call it once every component has its settings.
func (s *Set) WarnUnknown(log *slog.Logger) {
	// A command has acted on these before it passes its settings on.
	s.Declare(logLevelSetting, logFormatSetting)
	s.mu.Lock()
	names := slices.Sorted(maps.Keys(s.known))
	s.mu.Unlock()
	variables := make([]string, len(names))
	for i, name := range names {
		variables[i] = Variable(name)
	}

	warn := func(given string, known []string) {
		if !slices.Contains(known, given) {
			log.Warn("unknown setting is ignored", "name", given, "nearest", nearest(given, known))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		if isOurs(name) || isSlip(name, names) {
			warn(name, names)
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(s.variables)) {
		if variable != buildVariable {
			warn(variable, variables)
		}
	}
}

// DeclareUnder makes known every given setting whose name starts with one of the prefixes, for a program that
// shares its settings with others which it cannot speak for.
func (s *Set) DeclareUnder(prefixes ...string) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(s.values)), slices.Collect(maps.Keys(s.variables))) {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(Variable(name), Variable(prefix)) }) {
			s.Declare(name)
		}
	}
}

// isOurs also catches near misses: AERON_DIR, or -Daeron.dir pasted into a file.
func isOurs(name string) bool {
	name = strings.TrimPrefix(Variable(name), "-D")
	return strings.HasPrefix(name, "AERON_") || strings.HasPrefix(name, "SKEIN_")
}

// isSlip catches a misspelt first word, as in skien.idle. Other names may be the service's own.
func isSlip(name string, known []string) bool {
	first, rest, _ := strings.Cut(name, ".")
	return slices.ContainsFunc([]string{"aeron", "skein"}, func(ours string) bool {
		return slices.Contains(known, ours+"."+rest) && levenshtein.ComputeDistance(first, ours) <= 2
	})
}

func nearest(given string, known []string) string {
	// The comparison's cost grows with the length, and no known name is this long.
	const longest = 128
	given = Variable(given[:min(len(given), longest)])
	best, least := "", math.MaxInt
	for _, candidate := range known {
		// A missing or extra word counts for half, or short names would always win.
		lengthGap := max(len(given)-len(candidate), len(candidate)-len(given))
		if distance := 2*levenshtein.ComputeDistance(given, Variable(candidate)) - lengthGap; distance < least {
			best, least = candidate, distance
		}
	}
	return best
}
