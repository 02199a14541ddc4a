package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/sim/simtime"
)

// Process polls its agents in seeded order: soon after anything changes on its host, and now and then when idle.
type Process struct {
	// OnError, when set, hears of an agent's final error, after which the process has stopped.
	OnError func(error)
	// SeparateDriver makes Env describe a driver in another process, which cannot tell of refusals.
	SeparateDriver bool

	host    *Host
	pid     int64
	lane    *simtime.Lane
	fsys    *simdisk.FS
	clients []*simaeron.Client
	agents  []*Agent
	order   []*Agent
	err     error

	soon, idle *simtime.Alarm
	woken      bool
	lastWoken  time.Duration
}

// Agent is a host.Agent that a process polls.
type Agent struct {
	name    string
	agent   host.Agent
	process *Process
	resume  time.Duration
}

// Start adds a process that has no agents yet.
func (h *Host) Start() *Process {
	p := &Process{host: h, pid: int64(len(h.world.processes) + 1), lane: h.lane.Child(), fsys: h.Disk.Mount()}
	p.soon, p.idle = p.lane.NewAlarm(p.poll), p.lane.NewAlarm(p.poll)
	h.processes, h.world.processes = append(h.processes, p), append(h.world.processes, p)
	return p
}

// Env returns the surroundings for one agent, with a client of its own on the host's driver.
func (p *Process) Env(name string) host.Env {
	w := p.host.world
	client := p.host.Driver().Connect(p.lane)
	p.clients = append(p.clients, client)
	env := host.Env{
		Streams:   client,
		Disk:      p.fsys,
		NewWorker: p.newWorker,
		LookupHost: func(name string) ([]string, error) {
			addr, err := w.Network.Lookup(name)
			if err != nil {
				return nil, err
			}
			return []string{addr.String()}, nil
		},
		Log:  p.host.log.With("agent", name),
		Rand: rand.New(rand.NewPCG(w.Rand.Uint64(), w.Rand.Uint64())),
		PID:  p.pid,
		Now:  p.host.Now,
	}
	if !p.SeparateDriver {
		env.Refusals = p.host.Driver().Refusals
	}
	return env
}

// Add starts polling an agent. Stop closes agents in the reverse order.
func (p *Process) Add(name string, agent host.Agent) *Agent {
	a := &Agent{name: name, agent: agent, process: p}
	p.agents = append(p.agents, a)
	p.wake()
	return a
}

// Alive is false once the process has stopped or was killed.
func (p *Process) Alive() bool { return !p.lane.Stopped() }

// Err is the agent's error that stopped the process, if any.
func (p *Process) Err() error { return p.err }

// Pause freezes the process but not its driver, which times its clients out in the end.
func (p *Process) Pause(duration time.Duration) { p.lane.Pause(duration) }

// Kill ends the process at once and drops its workers' tasks. Its driver lives on.
func (p *Process) Kill() {
	p.lane.Stop()
	p.fsys.Kill()
	p.host.processes = slices.DeleteFunc(slices.Clone(p.host.processes), func(other *Process) bool { return other == p })
}

// Stop closes the agents and their clients, and ends the process.
func (p *Process) Stop() (err error) {
	for _, a := range slices.Backward(slices.Clone(p.agents)) {
		err = errors.Join(err, a.Close())
	}
	if p.Alive() {
		for _, client := range p.clients {
			client.Close()
		}
	}
	p.Kill()
	return err
}

// Stall keeps one agent from being polled for a while, as a slow callback does.
func (a *Agent) Stall(duration time.Duration) { a.resume = a.process.lane.Elapsed() + duration }

// Close closes one agent and leaves the process running.
func (a *Agent) Close() error {
	p := a.process
	i := slices.Index(p.agents, a)
	if i < 0 || !p.Alive() {
		return nil
	}
	p.agents = slices.Delete(p.agents, i, i+1)
	return a.agent.Close()
}

func (p *Process) wake() {
	if !p.woken {
		p.woken, p.lastWoken = true, p.lane.Elapsed()
		p.soon.Within(p.lane.Draw(p.host.world.cfg.PollDelay))
	}
}

func (p *Process) poll() {
	p.woken = false
	cfg := &p.host.world.cfg
	p.idle.Within(p.lane.Draw(cfg.IdleDelay) + min(2*(p.lane.Elapsed()-p.lastWoken), cfg.IdleBackoff))
	p.order = append(p.order[:0], p.agents...)
	p.lane.Rand.Shuffle(len(p.order), func(i, j int) { p.order[i], p.order[j] = p.order[j], p.order[i] })
	now := p.host.Now()
	for _, a := range p.order {
		if p.lane.Elapsed() < a.resume || !slices.Contains(p.agents, a) {
			continue
		}
		work, err := a.agent.Poll(now)
		if !p.Alive() {
			return
		}
		if err != nil {
			p.fail(fmt.Errorf("%s: %w", a.name, err))
			return
		}
		if work > 0 {
			p.wake()
		}
	}
}

func (p *Process) fail(err error) {
	p.host.log.Warn("process stops", "error", err)
	p.err = errors.Join(err, p.Stop())
	if p.OnError != nil {
		p.OnError(p.err)
	}
}
