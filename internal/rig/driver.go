package rig

import (
	"context"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/skein/skein/internal/props"
)

// StockDriver prepares `skein driver --stock`, or the program that $AERONMD names, with the properties in its environment.
func StockDriver(skein string, properties map[string]string) *exec.Cmd {
	cmd := exec.Command(skein, "driver", "--stock")
	if aeronmd := os.Getenv("AERONMD"); aeronmd != "" {
		cmd = exec.Command(aeronmd)
	}
	cmd.Env = os.Environ()
	for name, value := range properties {
		cmd.Env = append(cmd.Env, props.Variable(name)+"="+value)
	}
	return cmd
}

// AwaitDriver waits for a cnc file in dir that has its version, which is written last, and p's process id.
func (p *Process) AwaitDriver(ctx context.Context, dir string) error {
	const pidOffset = 40
	return p.Await(ctx, "its cnc file", func() bool {
		file, err := os.Open(filepath.Join(dir, "cnc.dat"))
		if err != nil {
			return false
		}
		defer file.Close()
		var header [pidOffset + 8]byte
		_, err = file.ReadAt(header[:], 0)
		return err == nil && binary.LittleEndian.Uint32(header[:]) != 0 &&
			binary.LittleEndian.Uint64(header[pidOffset:]) == uint64(p.Pid())
	})
}
