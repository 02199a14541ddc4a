package clustersim

import (
	"errors"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/backupagent"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/sim"
)

const vaultName = "vault"

// vault is the machine on which a storm's backup runs.
type vault struct {
	*sim.Host
	storm   *storm
	cfg     backupagent.Config
	process *sim.Process
	// claimed is how far the backup says that it holds the committed log, and checked how much of that has been compared.
	claimed, checked int64
}

func newVault(s *storm) *vault {
	v := &vault{Host: s.AddHost(vaultName), storm: s}
	own, beat := channel.UDP().With(channel.Endpoint, vaultName+":9000"), s.plan.beat
	v.cfg = backupagent.Config{
		Answers: own.With(channel.TermLength, "64k"), ArchiveAnswers: own.With(channel.TermLength, "64k"), Replays: own,
		ArchiveRequests: channel.UDP().With(channel.TermLength, "64k"), ArchiveDir: archiveDir,
		Credentials: archiveclient.StaticCredentials(nil), Source: pick(s.Rand, backupagent.Any, backupagent.Any, backupagent.Leader),
		FromSnapshot: s.Chance(0.2), Listener: v.onEvent,
		Interval: beat, ResponseTimeout: beat + 500*time.Millisecond, ProgressTimeout: 4 * beat, CoolDown: 100 * time.Millisecond,
	}
	for _, m := range s.list {
		v.cfg.Endpoints = append(v.cfg.Endpoints, m.Consensus)
	}
	v.start()
	return v
}

func (v *vault) up() bool { return v.process != nil && v.process.Alive() }

func (v *vault) start() {
	if v.up() {
		return
	}
	v.process, v.claimed = v.Start(), 0
	v.process.OnError = func(err error) { v.storm.fail("the backup stopped: %v", err) }
	if err := v.assemble(); err != nil && v.up() {
		v.process.OnError(err)
	}
}

func (v *vault) assemble() error {
	env := clusterenv.Env{Env: v.process.Env("backup"), Wiring: wiring, Dir: clusterDir}
	mark, err := backupagent.Claim(env)
	if err != nil {
		return err
	}
	setup := &v.storm.setup
	archive, err := archiveserver.New(archiveserver.Config{
		Dir: archiveDir, SegmentLength: int32(2 * setup.termLength), MaxIOLength: setup.maxIOLength, SealedStreams: wiring.RecordedStreams(),
	}, v.process.Env("archive"))
	if err != nil {
		return errors.Join(err, mark.Close())
	}
	v.process.Add("archive", archive)
	agent, err := backupagent.New(v.cfg, env, mark)
	if err == nil {
		v.process.Add("backup", agent)
	}
	return err
}

func (v *vault) onEvent(e backupagent.Event) {
	if e.Kind == backupagent.Progressed && v.up() {
		v.claimed = e.Status.Position
		v.check()
	}
}

// check holds the backup to the members' log. Where it is the first to show a frame, they are held to it.
func (v *vault) check() {
	if v.claimed <= v.checked {
		return
	}
	v.storm.oracle.inspect(v.Host, func(a *archive) error {
		err := a.checkCommitted(v.checked, v.claimed)
		if errors.Is(err, errNoTerm) {
			return nil // The first term is still on its way to the disk.
		}
		v.checked = v.claimed
		return err
	})
}

func (v *vault) upset() {
	s := v.storm
	cut := func() error {
		v.PowerCut()
		s.later(v.start)
		return nil
	}
	if !v.up() {
		return
	}
	s.struck["upset-backup"]++
	pick(s.Rand,
		func() { _ = cut() },
		func() { s.atDiskCall(v.Disk, cut) },
		func() { s.Isolate(v.Host); s.later(s.Heal) },
		func() { v.Driver().LoseImage() },
	)()
}

// finish checks that the backup catches up with a settled cluster, and that all of it outlasts a power cut.
func (v *vault) finish() {
	s := v.storm
	v.start()
	end := s.leader().status.CommitPosition
	s.await("the backup to catch up", func() bool { v.check(); return v.checked >= end })
	s.await("the members to commit all that the backup holds", func() bool {
		return s.leader() != nil && s.leader().status.CommitPosition >= v.checked
	})
	v.PowerCut()
	s.oracle.inspect(v.Host, func(a *archive) error { return errors.Join(a.checkCommitted(0, v.checked), a.checkSnapshots()) })
	s.pass(0)
}
