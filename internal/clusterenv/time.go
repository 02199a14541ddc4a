package clusterenv

import (
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
)

// UnitCode is how the log names a millisecond, a microsecond or a nanosecond.
func UnitCode(unit time.Duration) clustermsg.ClusterTimeUnit {
	switch unit {
	case time.Microsecond:
		return clustermsg.ClusterTimeUnitMicros
	case time.Nanosecond:
		return clustermsg.ClusterTimeUnitNanos
	}
	return clustermsg.ClusterTimeUnitMillis
}

// Unit is the inverse of UnitCode. Logs older than the field count in milliseconds.
func Unit(code clustermsg.ClusterTimeUnit) time.Duration {
	switch code {
	case clustermsg.ClusterTimeUnitMicros:
		return time.Microsecond
	case clustermsg.ClusterTimeUnitNanos:
		return time.Nanosecond
	default:
		return time.Millisecond
	}
}
