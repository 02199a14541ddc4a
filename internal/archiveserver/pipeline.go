package archiveserver

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

// readsPerWrite lets a write cover several of the longest reads, so that its fixed cost does not cap the rate.
const readsPerWrite = 4

// pipeline moves frames from an image to a recording's segments, and allocates nothing while it does.
//
// Synced, a worker or the kernel writes and syncs one batch while the loop gathers the next, so the slower the disk,
// the more each sync covers. Unsynced, the loop puts short batches in the page cache itself, and long ones go to the worker.
type pipeline struct {
	server  *Server
	layout  segment.Layout
	image   stream.Image
	counter stream.Counter
	consume func(block []byte) int

	// recorded is what the counter shows. It never passes what is safe at the configured level.
	recorded  int64
	gathering *segment.Batch
	failure   error
	// broken says that a write has failed, so that no later one may follow.
	broken bool

	bypass bypass

	// The fields below worker belong to commit while inFlight is set.
	worker    host.Worker
	commit    host.Task
	inFlight  bool
	writer    *segment.Writer
	writing   *segment.Batch
	overwrite disk.Overwrite
	cache     bool
	rollTo    *spare
	began     time.Time

	// next is being prepared, or waits, as the segment at nextBase.
	next     *spare
	nextBase int64
}

// spare is a segment that the clerk makes ahead of time.
type spare struct {
	task    *host.Task
	segment *segment.Spare
}

func (p *pipeline) initPipeline(s *Server, image stream.Image, layout segment.Layout, position int64) {
	*p = pipeline{
		server: s, layout: layout, image: image, recorded: position,
		nextBase: layout.Base(position) + int64(layout.SegmentLength),
	}
	p.consume, p.commit.Run = p.gather, p.write
	p.worker = s.jobs.borrow()
}

// useWriter runs on the clerk.
func (p *pipeline) useWriter(writer *segment.Writer) {
	cfg := &p.server.cfg
	capacity := readsPerWrite * int(cfg.MaxIOLength)
	p.writer = writer
	p.gathering, p.writing = segment.NewBatch(p.layout, cfg.Checksum, capacity), segment.NewBatch(p.layout, cfg.Checksum, capacity)
	sealed := slices.Contains(cfg.SealedStreams, p.layout.StreamID)
	p.gathering.Sealed, p.writing.Sealed = sealed, sealed
	p.gathering.Reset(writer.Position())
}

func (p *pipeline) step(read bool) (work int) {
	if p.inFlight && !p.commit.Busy() {
		p.bypass.finished(p.server.now, p.writing.Len())
		p.onWritten(p.commit.Err())
		work++
	}
	room := min(p.gathering.Room(), int(p.server.cfg.MaxIOLength))
	if read && room > 0 && p.failure == nil && p.image.Read(stream.NoLimit, room, p.consume) > 0 {
		work++
	}
	if p.gathering.Len() == 0 || p.broken {
		return work
	}
	if p.next == nil && p.gathering.End() >= p.nextBase-int64(p.layout.SegmentLength/2) {
		p.prepareNext()
	}
	if p.inFlight || p.gathering.FillsSegment() && p.next.task.Busy() {
		return work
	}
	p.startWrite()
	return work + 1
}

func (p *pipeline) startWrite() {
	p.handOver()
	s := p.server
	p.cache = s.cfg.Unsynced && !p.bypass.suits(s.now, p.writing.Len()) || s.cfg.CachedWrites || p.followed()
	if s.cfg.Unsynced && p.cache {
		p.onWritten(p.write())
		return
	}
	if !p.cache && p.rollTo == nil {
		var ok bool
		if p.overwrite, ok = p.writer.Overwrite(p.writing); ok {
			p.commit.Overwrite = &p.overwrite
		}
	}
	p.inFlight, p.bypass.began = true, s.now
	p.worker.Start(&p.commit)
}

// followed reports that a replay will want what is written next.
func (p *pipeline) followed() bool {
	return p.server.replayBelow(p.layout.RecordingID, segment.Onward) != nil
}

func (p *pipeline) gather(block []byte) int {
	taken, err := p.gathering.Add(block)
	if err != nil {
		p.failure = err
	}
	return taken
}

func (p *pipeline) prepareNext() {
	next, base := &spare{}, p.nextBase
	next.task = host.Go(p.server.jobs.clerk, func() (err error) {
		next.segment, err = p.server.dir.NewSpare(p.layout, base)
		return err
	})
	p.next = next
}

// handOver makes the gathered batch the one to write.
func (p *pipeline) handOver() {
	if p.gathering.FillsSegment() {
		p.rollTo, p.next = p.next, nil
		p.nextBase += int64(p.layout.SegmentLength)
	}
	p.gathering, p.writing = p.writing, p.gathering
	p.gathering.Reset(p.writing.End())
	p.began = p.server.stats.start()
}

func (p *pipeline) write() error {
	if p.commit.Overwrite != nil {
		return p.writer.Store(p.writing, p.cache)
	}
	err := p.writer.Write(p.writing, p.cache)
	if err != nil || p.rollTo == nil {
		return err
	}
	next := p.rollTo
	p.rollTo = nil
	if err := next.task.Err(); err != nil {
		return err
	}
	return p.writer.Roll(next.segment)
}

func (p *pipeline) onWritten(err error) {
	if p.commit.Overwrite != nil {
		p.commit.Overwrite, err = nil, p.writer.Finish(p.writing, err)
	}
	p.inFlight, p.recorded = false, p.writer.Position()
	p.counter.Set(p.recorded)
	p.server.stats.writes.add(p.writing.Len(), p.server.stats.since(p.began))
	p.writing.Reset(p.recorded)
	if err != nil {
		p.broken, p.failure = true, cmp.Or(p.failure, err)
	}
}

// drained reports that nothing more will be written unless more is read.
func (p *pipeline) drained() bool { return !p.inFlight && (p.broken || p.gathering.Len() == 0) }

// drainNow writes what is left on the calling goroutine. The workers have been closed.
func (p *pipeline) drainNow() {
	if p.inFlight {
		p.onWritten(p.commit.Err())
	}
	if !p.drained() {
		p.handOver()
		p.onWritten(p.write())
	}
}

// closeFiles runs on the clerk, and so after the preparing of any spare.
func (p *pipeline) closeFiles() error {
	err := p.writer.Close()
	for _, unused := range []*spare{p.next, p.rollTo} {
		if unused != nil && unused.segment != nil {
			err = errors.Join(err, p.server.dir.DropSpare(unused.segment))
		}
	}
	return err
}

// release gives up the counter, the worker and the buffers. Replays may keep the pipeline for its position.
func (p *pipeline) release() {
	if p.counter != nil {
		p.counter.Close()
	}
	if p.worker != nil {
		p.server.jobs.idle = append(p.server.jobs.idle, p.worker)
	}
	p.gathering, p.writing, p.overwrite = nil, nil, disk.Overwrite{}
}
