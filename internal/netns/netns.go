// Package netns makes test hosts: network namespaces joined by a bridge, which has a namespace of its own.
// The namespaces have no names. Each lasts as long as a process is in it, and children started by [rig.Start] die with
// their parent, so nothing is left on the machine however a test ends.
package netns

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/skein/skein/internal/rig"
)

// ErrUnavailable means that this machine does not let the process make hosts.
var ErrUnavailable = errors.New("cannot make network namespaces")

// Interface is the name of each host's link to the bridge.
const Interface = "eth0"

// Network is a set of hosts that reach each other and nothing else.
type Network struct {
	Hosts []*Host
	// Switch holds the bridge, br0, whose port to host i is named "host<i>". It has no address.
	Switch *Host
}

// Host is one namespace.
type Host struct {
	// IP is the host's address: 192.0.2.1 for the first, and so on.
	IP string

	holder *rig.Process
}

// New makes a network of n hosts. Without root, they are in a user namespace.
func New(n int) (_ *Network, err error) {
	network := &Network{}
	defer func() {
		if err != nil {
			network.Close()
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}()
	unshare := []string{"--net"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	if network.Switch, err = hold(exec.Command, unshare...); err != nil {
		return nil, err
	}
	if err := network.Switch.ip("link add br0 up type bridge mcast_snooping 0"); err != nil {
		return nil, err
	}
	for range n {
		if err := network.addHost(); err != nil {
			return nil, err
		}
	}
	return network, nil
}

func (n *Network) addHost() error {
	host, err := hold(n.Switch.Command, "--net")
	if err != nil {
		return err
	}
	port := fmt.Sprint("host", len(n.Hosts))
	n.Hosts = append(n.Hosts, host)
	host.IP = fmt.Sprint("192.0.2.", len(n.Hosts))
	err = n.Switch.ip(fmt.Sprintf("link add %s up master br0 type veth peer name %s netns %d", port, Interface, host.holder.Pid()))
	if err != nil {
		return err
	}
	return host.ip("link set lo up", "address add "+host.IP+"/24 dev "+Interface, "link set "+Interface+" up",
		"route add 224.0.0.0/4 dev "+Interface)
}

// hold starts a process that keeps a new namespace alive. It returns only once the process is in it, since a command
// aimed at the process any sooner would act on the parent's network.
func hold(command func(string, ...string) *exec.Cmd, flags ...string) (*Host, error) {
	holder, err := rig.Start(command("unshare", append(flags, "sh", "-c", "echo ready && exec sleep infinity")...))
	if err != nil {
		return nil, err
	}
	if err := holder.Await(context.Background(), "it had a namespace", func() bool { return slices.Contains(holder.Lines(), "ready") }); err != nil {
		return nil, fmt.Errorf("%w: %s", err, holder.Tail(3))
	}
	return &Host{holder: holder}, nil
}

// Close lets go of the namespaces. Processes that the caller started in them are the caller's to end.
func (n *Network) Close() {
	for _, host := range append(n.Hosts, n.Switch) {
		if host != nil {
			host.holder.Kill()
		}
	}
}

// Command prepares a program to run on the host. The program itself has the command's process id.
func (h *Host) Command(name string, args ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(h.holder.Pid()), "--net"}
	if os.Geteuid() != 0 {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	cmd := exec.Command("nsenter", slices.Concat(enter, []string{"--", name}, args)...)
	select {
	case <-h.holder.Exited(): // its process id may be another's by now
		cmd.Err = errors.New("the host is closed")
	default:
	}
	return cmd
}

// Wrap returns cmd, with its environment and directory, prepared to run on the host.
func (h *Host) Wrap(cmd *exec.Cmd) *exec.Cmd {
	wrapped := h.Command(cmd.Path, cmd.Args[1:]...)
	wrapped.Env, wrapped.Dir = cmd.Env, cmd.Dir
	return wrapped
}

// Run runs a program on the host to its end, and returns its output.
func (h *Host) Run(name string, args ...string) (string, error) {
	return run(h.Command(name, args...), "")
}

// Filter replaces the nftables rules for packets that arrive at the host, such as "ip saddr 192.0.2.2 drop".
// Senders see no error, as on a real network. With no rules, everything passes.
func (h *Host) Filter(rules ...string) error {
	_, err := run(h.Command("nft", "-f", "-"), "table ip faults\ndelete table ip faults\n"+
		"table ip faults {\nchain input {\ntype filter hook input priority 0;\n"+strings.Join(rules, "\n")+"\n}\n}\n")
	return err
}

// DropFrom is a rule for [Host.Filter] that drops the given percentage of packets from another host.
func DropFrom(sender *Host, percent int) string {
	return fmt.Sprintf("ip saddr %s numgen random mod 100 <= %d counter drop", sender.IP, percent-1)
}

func (h *Host) ip(commands ...string) error {
	_, err := run(h.Command("ip", "-batch", "-"), strings.Join(commands, "\n")+"\n")
	return err
}

func run(cmd *exec.Cmd, input string) (string, error) {
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return string(output), nil
}
