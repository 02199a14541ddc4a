package harness

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/skein/skein/internal/rig"
)

// Host is a machine that has the programs at the same paths as this one.
type Host struct {
	Address netip.Addr
	// Prefix runs a program there when the program's name follows it, as "ssh a" does. It is empty for this machine.
	Prefix []string
}

var loopback = Host{Address: netip.AddrFrom4([4]byte{127, 0, 0, 1})}

// ParseHost reads ADDRESS=PREFIX, or an address alone for this machine.
func ParseHost(text string) (Host, error) {
	address, prefix, _ := strings.Cut(text, "=")
	parsed, err := netip.ParseAddr(strings.TrimSpace(address))
	if err != nil || !parsed.Is4() {
		return Host{}, fmt.Errorf("host %q must be an IPv4 address, then = and a command prefix such as ssh NAME", text)
	}
	return Host{parsed, strings.Fields(prefix)}, nil
}

func (h Host) isLocal() bool { return len(h.Prefix) == 0 }

// untilInputEnds kills the shell's process group when its input ends, since killing ssh leaves its command running.
const untilInputEnds = "exec 3<&0; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec %s </dev/null 3<&-\n"

// start runs cmd on the host, where it ends with the returned process or with this one.
func (h Host) start(cmd *exec.Cmd) (*rig.Process, error) {
	if !h.isLocal() {
		// Some prefixes split their arguments again and some do not, so the command goes to a shell's input.
		script := fmt.Sprintf(untilInputEnds, shellLine(cmd))
		cmd = exec.Command(h.Prefix[0], slices.Concat(h.Prefix[1:], []string{"sh"})...)
		input, err := cmd.StdinPipe()
		if err != nil {
			return nil, err
		}
		// If this fails, the prefix has ended, and says why.
		go func() { _, _ = io.WriteString(input, script) }()
	}
	// In a group of its own, a child does not get the terminal's Ctrl-C, so the parent decides how it ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return rig.Start(cmd)
}

// shellLine quotes cmd, with the variables that it adds to this process's.
func shellLine(cmd *exec.Cmd) string {
	inherited := os.Environ()
	added := slices.DeleteFunc(cmd.Environ(), func(variable string) bool { return slices.Contains(inherited, variable) })
	words := slices.Concat([]string{"env"}, added, cmd.Args)
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(words, " ")
}

// Run runs a command on the host to its end, and returns its last line of output.
func (h Host) Run(ctx context.Context, command ...string) (string, error) {
	process, err := h.start(exec.Command(command[0], command[1:]...))
	if err != nil {
		return "", err
	}
	defer process.Kill()
	if err := process.Wait(ctx); err != nil {
		return "", fmt.Errorf("%s on %s: %w\n%s", command[0], h.Address, err, process.Tail(10))
	}
	return process.Tail(1), nil
}
