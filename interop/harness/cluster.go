// Package harness runs echo clusters of Skein and Java member processes on loopback, puts load on them,
// and checks their logs. The tests, the demo and the benchmarks share it.
package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/skein/skein/internal/rig"
)

// Programs says where the executables are. Only those that are used need be set.
type Programs struct {
	Echo, Skein string
	// Java is the start of a command line, as rig.Tree.JavaCommand gives it.
	Java []string
}

// Properties are settings under Java's names.
type Properties = map[string]string

// Merge returns the properties of all the layers, the later winning.
func Merge(layers ...Properties) Properties {
	merged := Properties{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// Kind is a way to run a member or a load.
type Kind struct {
	Java       bool
	Properties Properties
	// Driver, unless nil, puts the member on a separate stock driver with these settings.
	Driver Properties
}

// Cluster is a set of member processes, for one goroutine at a time.
type Cluster struct {
	// Kinds holds each member's kind, which may be changed while that member is stopped.
	Kinds []Kind

	programs         Programs
	dir, shm         string
	list, ingress    string
	releasePorts     func()
	members, drivers map[int]*rig.Process
	children         []child
}

type child struct {
	name    string
	process *rig.Process
}

// Start starts one member of each kind, and does not wait for them to elect a leader.
func Start(ctx context.Context, programs Programs, kinds ...Kind) (*Cluster, error) {
	c := &Cluster{Kinds: slices.Clone(kinds), programs: programs, members: map[int]*rig.Process{}, drivers: map[int]*rig.Process{}}
	err := c.allocate()
	for id := 0; id < len(kinds) && err == nil; id++ {
		err = c.StartMember(ctx, id)
	}
	if err != nil {
		return nil, errors.Join(c.Explain(err), c.Close())
	}
	return c, nil
}

func (c *Cluster) allocate() (err error) {
	const portsPerMember = 5
	var ports []int
	if ports, c.releasePorts, err = rig.Ports(portsPerMember * len(c.Kinds)); err != nil {
		return err
	}
	var members, ingress []string
	for id := range c.Kinds {
		fields := []string{strconv.Itoa(id)}
		for _, port := range ports[id*portsPerMember:][:portsPerMember] {
			fields = append(fields, fmt.Sprint("127.0.0.1:", port))
		}
		members = append(members, strings.Join(fields, ","))
		ingress = append(ingress, fields[0]+"="+fields[1])
	}
	c.list, c.ingress = strings.Join(members, "|"), strings.Join(ingress, ",")
	if c.dir, err = os.MkdirTemp("", "skein-cluster-"); err != nil {
		return err
	}
	c.shm, err = os.MkdirTemp("/dev/shm", "skein-cluster-")
	return err
}

// Members is the member list.
func (c *Cluster) Members() string { return c.list }

// Ingress is the endpoint list for clients.
func (c *Cluster) Ingress() string { return c.ingress }

// Dir holds a member's archive and cluster directories.
func (c *Cluster) Dir(id int) string { return filepath.Join(c.dir, strconv.Itoa(id)) }

// AeronDir is the directory of a member's driver.
func (c *Cluster) AeronDir(id int) string { return filepath.Join(c.shm, strconv.Itoa(id)) }

// Member is the latest process of a member.
func (c *Cluster) Member(id int) *rig.Process { return c.members[id] }

// StartMember starts a member that is not running, and its separate driver if that is not running either.
func (c *Cluster) StartMember(ctx context.Context, id int) error {
	kind := c.Kinds[id]
	properties := Merge(kind.Properties, Properties{"aeron.dir": c.AeronDir(id)})
	separate := kind.Driver != nil
	if separate && c.drivers[id] == nil {
		if err := c.startDriver(ctx, id); err != nil {
			return err
		}
	}
	var command []string
	if kind.Java {
		if err := c.removeMarkFiles(id); err != nil {
			return err
		}
		properties["peer.external.driver"] = strconv.FormatBool(separate)
		command = slices.Concat(c.programs.Java, rig.Defines(properties), []string{"cluster.EchoMember", strconv.Itoa(id), c.list, c.Dir(id)})
	} else {
		command = append([]string{
			c.programs.Echo, "--id", strconv.Itoa(id), "--members", c.list, "--dir", c.Dir(id), "--external-driver=" + strconv.FormatBool(separate),
		}, rig.Defines(properties)...)
	}
	var err error
	c.members[id], err = c.start(fmt.Sprint("member ", id), exec.Command(command[0], command[1:]...))
	return err
}

// removeMarkFiles spares Java the ten seconds for which it takes a dead member's mark files for live.
func (c *Cluster) removeMarkFiles(id int) error {
	paths, err := filepath.Glob(filepath.Join(c.Dir(id), "*", "*-mark*.dat"))
	for _, path := range paths {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

func (c *Cluster) startDriver(ctx context.Context, id int) error {
	properties := Merge(c.Kinds[id].Driver, Properties{"aeron.dir": c.AeronDir(id), "aeron.dir.delete.on.start": "true"})
	driver, err := c.start(fmt.Sprint("driver ", id), rig.StockDriver(c.programs.Skein, properties))
	if err != nil {
		return err
	}
	c.drivers[id] = driver
	return driver.AwaitDriver(ctx, c.AeronDir(id))
}

// KillDriver kills a member's separate driver, and leaves the member to find out.
func (c *Cluster) KillDriver(id int) {
	c.drivers[id].Kill()
	delete(c.drivers, id)
}

func (c *Cluster) start(name string, cmd *exec.Cmd) (*rig.Process, error) {
	// In a group of its own, a child does not get the terminal's Ctrl-C, so the parent decides how it ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process, err := rig.Start(cmd)
	if err == nil {
		c.children = append(c.children, child{name, process})
	}
	return process, err
}

// Output returns the end of what each process has printed, to explain a failure.
func (c *Cluster) Output() string {
	var text strings.Builder
	for _, child := range c.children {
		fmt.Fprintf(&text, "--- %s, process %d\n%s\n", child.name, child.process.Pid(), child.process.Tail(40))
	}
	return text.String()
}

// Explain adds Output to an error, unless that is nil.
func (c *Cluster) Explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\n%s", err, c.Output())
}

// Close kills every process and removes every file.
func (c *Cluster) Close() error {
	for _, child := range slices.Backward(c.children) {
		child.process.Kill()
	}
	if c.releasePorts != nil {
		c.releasePorts()
	}
	return errors.Join(os.RemoveAll(c.dir), os.RemoveAll(c.shm))
}
