package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/netns"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/interop/harness"
)

const restartPause = 500 * time.Millisecond

// member is one seat in the cluster, with a supervisor that starts it again when it exits.
type member struct {
	site *site
	id   int
	host *netns.Host
	// dir is a file system of its own.
	dir, aeronDir     string
	java, driverApart bool
	// mayEnd holds from a fault that excuses an exit until the cluster has converged.
	mayEnd atomic.Bool

	mu sync.Mutex
	// process is nil while the member is meant to be down.
	process, driver *rig.Process
}

func (m *member) String() string {
	if m.java {
		return fmt.Sprint("Java member ", m.id)
	}
	return fmt.Sprint("member ", m.id)
}

func (m *member) clusterDir() string { return filepath.Join(m.dir, "cluster") }
func (m *member) archiveDir() string { return filepath.Join(m.dir, "archive") }

func (m *member) start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.site.must(m.launch())
}

func (m *member) launch() (err error) {
	s := m.site
	properties := harness.Merge(s.properties, harness.Properties{"aeron.dir": m.aeronDir, "aeron.cluster.member.id": strconv.Itoa(m.id)})
	var command []string
	if m.java {
		if command, err = m.prepareJava(properties); err != nil {
			return err
		}
	} else {
		command = append([]string{
			s.kv, "--dir", m.dir, "--log-level=debug", fmt.Sprint("--external-driver=", m.driverApart),
			"-Dskein.anonymous.clients=true", "-Dskein.retain.snapshots=2",
		}, rig.Defines(properties)...)
	}
	if m.driverApart && m.driver == nil {
		if m.driver, err = m.run("driver", append([]string{s.skein, "driver", "-Daeron.dir=" + m.aeronDir}, rig.Defines(smallTerms)...)); err != nil {
			return err
		}
		if err := m.driver.AwaitDriver(s.ctx, m.aeronDir); err != nil {
			return err
		}
	}
	process, err := m.run("member", command)
	if err == nil {
		m.process = process
		s.background.Go(func() { s.failOn(m.supervise(process)) })
	}
	return err
}

// prepareJava returns a Java member's command line.
func (m *member) prepareJava(properties harness.Properties) ([]string, error) {
	// Java would take a killed member's mark files and driver for live ones for ten seconds.
	stale, err := filepath.Glob(filepath.Join(m.dir, "*", "*-mark*.dat"))
	for _, path := range append(stale, m.aeronDir) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	const sleeping = "org.agrona.concurrent.SleepingMillisIdleStrategy"
	anyPort := "aeron:udp?endpoint=" + m.host.IP + ":0"
	return slices.Concat(m.site.java, rig.Defines(harness.Merge(properties, harness.Properties{
		"aeron.threading.mode":                  "SHARED",
		"aeron.archive.threading.mode":          "SHARED",
		"aeron.shared.idle.strategy":            sleeping,
		"aeron.archive.idle.strategy":           sleeping,
		"aeron.cluster.idle.strategy":           sleeping,
		"aeron.counters.buffer.length":          "1m",
		"aeron.archive.file.sync.level":         "1",
		"aeron.archive.catalog.file.sync.level": "1",
		"aeron.cluster.file.sync.level":         "1",
		"aeron.cluster.service.class.name":      "chaos.Store",
		"aeron.cluster.dir":                     m.clusterDir(),
		"aeron.archive.dir":                     m.archiveDir(),
		"aeron.archive.control.channel":         fmt.Sprint("aeron:udp?endpoint=", m.host.IP, ":", archivePort),
		"aeron.archive.replication.channel":     anyPort,
		"aeron.cluster.replication.channel":     anyPort,
		"aeron.cluster.ingress.channel":         "aeron:udp",
	})), []string{"mixed.Member", "module", "service"}), errors.Join(err, os.MkdirAll(m.clusterDir(), 0o755))
}

// run starts a process on the member's host, and adds its output to a log when it ends.
func (m *member) run(name string, command []string) (*rig.Process, error) {
	began := time.Now()
	process, err := rig.Start(m.host.Command(command[0], command[1:]...))
	if err != nil {
		return nil, err
	}
	m.site.background.Go(func() {
		select {
		case <-process.Exited():
		case <-m.site.over:
			process.Kill()
		}
		text := fmt.Sprintf("=== from %s to %s: %v\n%s\n", began.Format(clock), time.Now().Format(clock),
			process.Wait(context.Background()), strings.Join(process.Lines(), "\n"))
		m.site.failOn(appendTo(filepath.Join(m.site.evidence, fmt.Sprint(name, m.id, ".log")), text))
		if said := alarm.FindString(text); said != "" {
			m.site.failOn(fmt.Errorf("%s %d said: %s", name, m.id, said))
		}
	})
	return process, nil
}

// alarm matches what no fault excuses, in Go's words, the JVM's and Skein's.
var alarm = regexp.MustCompile(`(?m)^(panic: |fatal error: |SIG[A-Z]+: |# A fatal error).*|(the service panicked|` +
	regexp.QuoteMeta(consensus.ErrDiverged.Error()) + `).*`)

func appendTo(path, text string) error {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// supervise judges an exit that nobody asked for, and starts the member again.
func (m *member) supervise(process *rig.Process) error {
	status := process.Wait(context.Background())
	excused := m.mayEnd.Load()
	m.mu.Lock()
	asked := m.process != process
	m.mu.Unlock()
	if asked || m.site.ctx.Err() != nil {
		return nil
	}
	var causes []string
	for _, line := range process.Lines() {
		if strings.HasPrefix(line, "kv: ") {
			causes = append(causes, line)
		}
	}
	exit := new(exec.ExitError)
	switch {
	case m.java:
	case !errors.As(status, &exit) || exit.ExitCode() != 1 || len(causes) != 1:
		return fmt.Errorf("%v did not end with one clear error: %w\n%s", m, cmp.Or(status, errors.New("exit status 0")), process.Tail(20))
	case !excused:
		return fmt.Errorf("%v should have carried on, but ended with %s", m, causes[0])
	}
	m.site.restarts.Add(1)
	m.site.say("%v ended by itself: %v %.300s", m, status, causes)

	time.Sleep(restartPause)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process != process || m.site.ctx.Err() != nil {
		return nil
	}
	return m.launch()
}

// release takes the running process from the supervisor.
func (m *member) release() (process *rig.Process) {
	m.mu.Lock()
	defer m.mu.Unlock()
	process, m.process = m.process, nil
	return process
}

func (m *member) kill() { m.release().Kill() }

// stop asks the member to end, which it must do cleanly.
func (m *member) stop() {
	process := m.release()
	_ = process.Signal(syscall.SIGTERM) // Its status is judged below.
	ctx, cancel := context.WithTimeout(m.site.ctx, patience)
	defer cancel()
	if m.java {
		// Java waits for its peers while it closes, at times for ever. Its status is the signal's.
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_ = process.Wait(ctx)
		process.Kill()
	} else if err := process.Wait(ctx); err != nil {
		m.site.must(fmt.Errorf("%v did not stop cleanly: %w\n%s", m, err, process.Tail(5)))
	}
}

func (m *member) signal(signal syscall.Signal) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.process.Signal(signal) // The supervisor judges an exit.
}

// killDriver leaves the member to find out, and its next start to bring a new driver.
func (m *member) killDriver() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.driver.Kill()
	m.driver = nil
}

// up reports whether the counters in the member's driver can be a running member's.
func (m *member) up() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.process == nil || m.driverApart && m.driver == nil {
		return false
	}
	select {
	case <-m.process.Exited():
		return false
	default:
		return true
	}
}
