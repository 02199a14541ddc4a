package clusterenv

import (
	"cmp"

	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// ReadSnapshotFrom is LoadSnapshot for an image that no archive serves. fault says why that image has closed.
func ReadSnapshotFrom(r *routine.Routine, image stream.Image, fault func() error, read func(*SnapshotReader) error) error {
	s := newSnapshotReader(r, &Replay{Image: image, End: image.EndOfStreamPosition(), watch: new(Watch)})
	if err := read(s); s.err == nil {
		return err
	}
	return cmp.Or(fault(), s.err)
}

// WriteSnapshotTo is TakeSnapshot for a publication that no archive records.
func WriteSnapshotTo(r *routine.Routine, pub stream.Publication, write func(*SnapshotWriter) error) error {
	w := &SnapshotWriter{r: r, pub: pub}
	err := write(w)
	return cmp.Or(w.err, err)
}
