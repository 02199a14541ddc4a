package cluster

import (
	"cmp"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/monitor"
	"github.com/skein/skein/internal/props"
)

const httpSetting = "skein.http.address"

func (p *plan) placeHTTP(cfg Config, settings *props.Set) error {
	if p.httpAddress = cmp.Or(cfg.HTTP, settings.String(httpSetting, "")); p.httpAddress == "" {
		return nil
	}
	if _, port, err := net.SplitHostPort(p.httpAddress); err != nil || port == "" {
		return &props.Error{Name: httpSetting, Value: p.httpAddress, Allowed: "host:port, or :port for every interface"}
	}
	return nil
}

// serveHTTP answers on the plan's address, if it has one, from before recovery until the member stops.
func (m *Member) serveHTTP(l *loop.Loop, r *loop.Runner, p *plan) error {
	if p.httpAddress == "" {
		return nil
	}
	watched := monitor.Member{ClusterID: p.wiring.ClusterID, ID: int32(p.seat.ID), Counters: l.Client().Counters()}
	if p.hasModule {
		watched.Status, watched.Alive = m.Status, func() error { return checkStamp(p.dir, time.Now()) }
	} else {
		// A service may stay in a callback for as long as it likes, so silence says nothing.
		var started atomic.Bool
		announce := r.Ready
		r.Ready = func() {
			if !started.Load() {
				started.Store(true)
				announce()
			}
		}
		watched.Started, watched.Alive = started.Load, l.Client().Err
	}
	server, err := monitor.Serve(p.httpAddress, watched, p.loop.Logger)
	if err != nil {
		return fmt.Errorf("%s: %w", httpSetting, err)
	}
	r.AtEnd(server.Close)
	return nil
}

// checkStamp goes by the mark file, which the module stamps each second for as long as its loop and its disk work.
// There is no stamp for the moment in which one module replaces another.
func checkStamp(dir string, now time.Time) error {
	mark, err := markfile.Read(disk.OS, markfile.Place{Kind: markfile.ConsensusModule, Dir: dir})
	if err == nil && !mark.Activity.IsZero() && !mark.Fresh(now) {
		err = fmt.Errorf("the member's loop or disk has stood still for more than %v", markfile.LivenessTimeout)
	}
	return err
}
