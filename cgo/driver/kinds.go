package driver

// #include "hook.h"
import "C"

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/skein/skein/internal/props"
)

// The kinds of setting. Each leaves its field as it was if the value is bad.

type integer interface {
	~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64
}

func custom(name string, apply func(set *props.Set, name string)) setting {
	return setting{name, func(set *props.Set) { apply(set, name) }}
}

func flag(name string, field *C.bool) setting {
	return setting{name, func(set *props.Set) { *field = C.bool(set.Bool(name, bool(*field))) }}
}

func number[T integer](name string, field *T, low, high int64) setting {
	return setting{name, func(set *props.Set) { *field = T(set.Int(name, int64(*field), low, high)) }}
}

func size[T integer](name string, field *T, low, high int64) setting {
	return setting{name, func(set *props.Set) { *field = T(set.Size(name, int64(*field), low, high)) }}
}

func powerOfTwo(name string, field *C.size_t, low, high int64) setting {
	return setting{name, func(set *props.Set) { *field = C.size_t(set.PowerOfTwo(name, int64(*field), low, high)) }}
}

func duration[T integer](name string, field *T, low time.Duration) setting {
	return setting{name, func(set *props.Set) { *field = T(set.Duration(name, time.Duration(*field), low, math.MaxInt64)) }}
}

func mtu(name string, field *C.size_t) setting {
	const alignment = C.AERON_LOGBUFFER_FRAME_ALIGNMENT
	return setting{name, func(set *props.Set) {
		if length := set.Size(name, int64(*field), 2*alignment, C.AERON_MAX_UDP_PAYLOAD_LENGTH); length%alignment == 0 {
			*field = C.size_t(length)
		} else {
			set.Reject(name, "a multiple of 32")
		}
	}}
}

func choice[T any](name string, field *T, choices map[string]T) setting {
	return setting{name, func(set *props.Set) {
		if value, ok := choices[set.Choice(name, "", slices.Sorted(maps.Keys(choices))...)]; ok {
			*field = value
		}
	}}
}

func text(n *native, name string, field **C.char) setting {
	return setting{name, func(set *props.Set) { *field = n.cString(set.String(name, "")) }}
}

// loaded is a setting that only Aeron can judge. If load fails, the driver is not started.
func loaded(n *native, name, allowed string, load func(value *C.char) bool) setting {
	return setting{name, func(set *props.Set) {
		if !load(n.cString(set.String(name, ""))) {
			C.aeron_err_clear()
			set.Reject(name, allowed)
		}
	}}
}
