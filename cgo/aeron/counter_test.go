package aeron_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
)

func sharedCounters(t *testing.T, r *rig) {
	typeID, label := 1000+r.streamID, strings.Repeat("l", aeron.MaxCounterLabelLength)
	counter, err := r.AddCounter(t.Context(), typeID, []byte{1, 2, 3}, label)
	require.NoError(t, err)
	id, registration := counter.ID(), counter.RegistrationID()
	others := connect(t, aeron.Config{Dir: r.Dir()}).Counters()

	want := aeron.CounterInfo{ID: id, TypeID: typeID, RegistrationID: registration, OwnerID: r.ID(), Label: label}
	found := slices.Collect(others.OfType(typeID))
	require.Len(t, found, 1)
	require.Len(t, found[0].Key, aeron.MaxCounterKeyLength)
	assert.Equal(t, []byte{1, 2, 3}, found[0].Key[:3])
	found[0].Key = nil
	assert.Equal(t, want, found[0])

	counter.Set(5)
	assert.EqualValues(t, 7, counter.Add(2))
	assert.False(t, counter.CompareAndSet(5, 9))
	assert.False(t, others.CompareAndSet(id, registration+1, 7, 9))
	assert.True(t, others.CompareAndSet(id, registration, 7, 8))
	value, ok := others.Value(id, registration)
	assert.True(t, ok)
	assert.EqualValues(t, 8, value)

	counter.Close()
	counter.Set(99)
	assert.EqualValues(t, 8, counter.Get())
	await(t, "the counter to be freed", func() bool {
		_, ok := others.Value(id, registration)
		return !ok
	})
}

func staticCounter(t *testing.T, r *rig) {
	first := connect(t, aeron.Config{Dir: r.Dir()})
	counter, err := first.AddStaticCounter(t.Context(), 1000+r.streamID, nil, "static", 77)
	require.NoError(t, err)
	counter.Set(3)
	counter.Close()
	require.NoError(t, first.Close())

	again, err := r.AddStaticCounter(t.Context(), 1000+r.streamID, nil, "static", 77)
	require.NoError(t, err)
	assert.Equal(t, []int64{77, 3}, []int64{again.RegistrationID(), again.Get()})
}

func TestCounterArgumentsAreChecked(t *testing.T) {
	r := embedded(t)
	_, err := r.AddCounter(t.Context(), 1000, make([]byte, aeron.MaxCounterKeyLength+1), "")
	require.ErrorIs(t, err, aeron.ErrInvalidArgument)
	_, err = r.AddCounter(t.Context(), 1000, nil, strings.Repeat("l", aeron.MaxCounterLabelLength+1))
	require.ErrorIs(t, err, aeron.ErrInvalidArgument)

	for _, id := range []int32{-1, math.MinInt32, math.MaxInt32} {
		_, described := r.Counters().Describe(id)
		_, read := r.Counters().Value(id, 0)
		assert.False(t, described || read || r.Counters().CompareAndSet(id, 0, 0, 1), id)
	}
}
