package backup

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

func TestTheManualsWalkThrough(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "backup.md"))
	require.NoError(t, err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	ports := testenv.Ports(t, 15)
	commands := regexp.MustCompile(`:90\d\d`).ReplaceAllStringFunc(script.String(), func(port string) string {
		i, _ := strconv.Atoi(port[3:])
		return ":" + strconv.Itoa(ports[i])
	})

	bin := t.TempDir()
	for name, pkg := range map[string]string{"skein": "./cmd/skein", "echo": "./examples/echo"} {
		require.NoError(t, os.Symlink(testenv.Binary(t, pkg), filepath.Join(bin, name)))
	}
	cmd := exec.Command("bash", "-ec", commands)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell := testenv.StartCmd(t, cmd)
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(-shell.Pid(), syscall.SIGTERM) // The shell's own group, which may be empty.
		}
	})
	require.NoError(t, shell.Wait())

	verified := regexp.MustCompile(`restores to position +(\d+)`).FindAllStringSubmatch(shell.Output(), -1)
	require.Len(t, verified, 2)
	assert.Regexp(t, `restored to position +`+verified[1][1]+`\n`, shell.Output())
	assert.Contains(t, shell.Output(), "append="+verified[1][1])
}
