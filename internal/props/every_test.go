package props

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASizeOrADurationMustSayWhichItIs(t *testing.T) {
	type both struct {
		size     int64
		duration time.Duration
	}
	for text, want := range map[string]both{
		"": {}, "64mb": {64 << 20, 0}, "1G": {1 << 30, 0}, "10min": {0, 10 * time.Minute}, "250ms": {0, 250 * time.Millisecond},
		"512 KB, 1h": {512 << 10, time.Hour},
	} {
		settings := New(map[string]string{"every": text})
		size, duration := settings.SizeOrDuration("every")
		assert.NoError(t, settings.Err(), text)
		assert.Equal(t, want, both{size, duration}, text)
	}
	for _, text := range []string{"10m", "4096", "0s", "-1mb", "1s,2s", "1.5gb"} {
		settings := New(map[string]string{"every": text})
		settings.SizeOrDuration("every")
		assert.ErrorContains(t, settings.Err(), "m alone could be megabytes or minutes", text)
	}
}
