// Package harness runs echo clusters of Skein and Java member processes, on loopback or other hosts, puts load
// on them, and checks their logs. The tests, the demo and the benchmarks share it.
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
	"time"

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
	// Driver, unless nil, puts the process on a separate driver with these settings: a stock one, unless SkeinDriver is set.
	Driver      Properties
	SkeinDriver bool
	// Program, unless nil, takes the place of the usual command or Java class, and gets the same arguments.
	Program   []string
	JavaFlags []string
}

// Cluster is a set of member processes, for one goroutine at a time.
type Cluster struct {
	// Kinds holds each member's kind, which may be changed while that member is stopped.
	Kinds []Kind

	programs         Programs
	hosts            []Host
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
	return StartOn(ctx, programs, nil, kinds...)
}

// StartOn is Start with loads on the last host, and members on the others in turn. Without hosts, all are on loopback.
// On another machine, Member is the process of the prefix, and logs cannot be read from here.
func StartOn(ctx context.Context, programs Programs, hosts []Host, kinds ...Kind) (*Cluster, error) {
	if len(hosts) == 0 {
		hosts = []Host{loopback}
	}
	c := &Cluster{Kinds: slices.Clone(kinds), programs: programs, hosts: hosts, members: map[int]*rig.Process{}, drivers: map[int]*rig.Process{}}
	err := c.allocate()
	if err == nil {
		err = c.onOtherHosts("mkdir", "-p", c.dir, c.shm)
	}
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
			fields = append(fields, fmt.Sprintf("%s:%d", c.Host(id).Address, port))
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

func (c *Cluster) onOtherHosts(command ...string) (failures error) {
	// Cleaning up has to work after an interrupt too.
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, host := range c.hosts {
		if !host.isLocal() {
			_, err := host.Run(ctx, command...)
			failures = errors.Join(failures, err)
		}
	}
	return failures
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

// Host is where a member runs.
func (c *Cluster) Host(id int) Host { return c.hosts[id%max(len(c.hosts)-1, 1)] }

func (c *Cluster) loadHost() Host { return c.hosts[len(c.hosts)-1] }

// StartMember starts a member that is not running, and its separate driver if that is not running either.
func (c *Cluster) StartMember(ctx context.Context, id int) (err error) {
	kind, host, name := c.Kinds[id], c.Host(id), fmt.Sprint("member ", id)
	properties := Merge(kind.Properties, Properties{"aeron.dir": c.AeronDir(id), "peer.host": host.Address.String()})
	separate := kind.Driver != nil
	if separate && c.drivers[id] == nil {
		if c.drivers[id], err = c.startDriver(ctx, name, host, kind, c.AeronDir(id)); err != nil {
			return err
		}
	}
	var command []string
	if kind.Java {
		if err := c.removeMarkFiles(id); err != nil {
			return err
		}
		command = append(c.javaCommand(kind, properties, "cluster.EchoMember"), strconv.Itoa(id), c.list, c.Dir(id))
	} else {
		if !host.Address.IsLoopback() {
			properties["skein.anonymous.clients"] = "true"
		}
		command = append(kind.command(properties, c.programs.Echo), "--id", strconv.Itoa(id), "--members", c.list, "--dir", c.Dir(id))
	}
	c.members[id], err = c.start(name, host, exec.Command(command[0], command[1:]...))
	return err
}

func (k Kind) program(usual ...string) []string {
	if k.Program != nil {
		return k.Program
	}
	return usual
}

func (k Kind) command(properties Properties, usual ...string) []string {
	return slices.Concat(k.program(usual...), []string{"--external-driver=" + strconv.FormatBool(k.Driver != nil)}, rig.Defines(properties))
}

func (c *Cluster) javaCommand(kind Kind, properties Properties, usualClass string) []string {
	properties = Merge(properties, Properties{"peer.external.driver": strconv.FormatBool(kind.Driver != nil)})
	return slices.Concat(c.programs.Java, kind.JavaFlags, rig.Defines(properties), kind.program(usualClass))
}

// removeMarkFiles spares Java the ten seconds for which it takes a dead member's mark files for live.
func (c *Cluster) removeMarkFiles(id int) error {
	paths, err := filepath.Glob(filepath.Join(c.Dir(id), "*", "*-mark*.dat"))
	for _, path := range paths {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}

func (c *Cluster) startDriver(ctx context.Context, user string, host Host, kind Kind, dir string) (*rig.Process, error) {
	properties := Merge(kind.Driver, Properties{"aeron.dir": dir, "aeron.dir.delete.on.start": "true"})
	cmd := rig.StockDriver(c.programs.Skein, properties)
	if kind.SkeinDriver {
		cmd = exec.Command(c.programs.Skein, append([]string{"driver"}, rig.Defines(properties)...)...)
	}
	driver, err := c.start("driver of "+user, host, cmd)
	if err != nil {
		return nil, err
	}
	if host.isLocal() {
		return driver, driver.AwaitDriver(ctx, dir)
	}
	// A client waits by itself for the file to be filled in.
	_, err = host.Run(ctx, "timeout", "30", "sh", "-c", `until [ -s "$0/cnc.dat" ]; do sleep 0.05; done`, dir)
	return driver, err
}

// KillDriver kills a member's separate driver, and leaves the member to find out.
func (c *Cluster) KillDriver(id int) {
	c.drivers[id].Kill()
	delete(c.drivers, id)
}

func (c *Cluster) start(name string, host Host, cmd *exec.Cmd) (*rig.Process, error) {
	process, err := host.start(cmd)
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
	return errors.Join(c.onOtherHosts("rm", "-rf", c.dir, c.shm), os.RemoveAll(c.dir), os.RemoveAll(c.shm))
}
