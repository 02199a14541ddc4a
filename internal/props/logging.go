package props

import (
	"fmt"
	"log/slog"
	"os"
	"reflect"

	"github.com/skein/skein/internal/safejson"
)

// The settings of a command's log.
const (
	logLevelSetting  = "skein.log.level"
	logFormatSetting = "skein.log.format"
)

// standardLogger is the default until a program names its own.
var standardLogger = slog.Default()

// setUpLog acts on the default logger, so that a service's own lines come out as Skein's do.
func (s *Set) setUpLog() error {
	var level slog.Level
	hasLevel := level.UnmarshalText([]byte(s.Choice(logLevelSetting, "", "debug", "info", "warn", "error"))) == nil
	switch {
	case s.Choice(logFormatSetting, "text", "text", "json") == "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(safejson.Writer(os.Stderr), &slog.HandlerOptions{Level: level, ReplaceAttr: byName})))
	case hasLevel && slog.Default() == standardLogger:
		slog.SetLogLoggerLevel(level)
	}
	return s.Err()
}

// byName writes an enumeration, such as a role, as the text log does. JSON would give its number.
func byName(_ []string, a slog.Attr) slog.Attr {
	if name, ok := a.Value.Any().(fmt.Stringer); ok && a.Value.Kind() == slog.KindAny && reflect.ValueOf(name).CanInt() {
		a.Value = slog.StringValue(name.String())
	}
	return a
}
