// Package filetest gives the tests of file formats their surroundings.
package filetest

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/simdisk"
)

// RealEnv has the real disk, workers and clock, and no streams.
func RealEnv() host.Env {
	return host.Env{
		Disk: disk.OS, NewWorker: func() host.Worker { return host.NewWorker(func() {}) },
		Log: slog.New(slog.DiscardHandler), PID: int64(os.Getpid()), Now: time.Now,
	}
}

// CutEverywhere runs work with the power failing at its first disk call, then its second, and so on until it
// gets through, each with several seeds. After each cut, work's result is called with a new process to check the disk.
// Work must tolerate errors, and stop once its process is dead.
func CutEverywhere(t *testing.T, work func(w *sim.World, p *sim.Process) (check func(host.Env))) {
	t.Helper()
	const seeds = 8
	for calls, cut := 0, true; cut && !t.Failed(); calls++ {
		for seed := range uint64(seeds) {
			w := sim.New(sim.DefaultConfig(seed))
			h := w.AddHost("host")
			left := calls
			h.Disk.SetHook(func(simdisk.Op, string) error {
				if left--; left < 0 {
					h.PowerCut()
				}
				return nil
			})
			check := work(w, h.Start())
			h.Disk.SetHook(nil)
			if cut = left < 0; !cut {
				h.PowerCut()
			}
			if check(h.Start().Env("after")); t.Failed() {
				t.Fatalf("with the power cut at disk call %d and seed %d", calls, seed)
			}
		}
	}
}
