package tutorial

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

const (
	fromArchive = "From the archive"
	fromGit     = "From git"

	firstPort, portCount = 20000, 26
	// buildPatience allows for compiling every package on a busy machine.
	buildPatience = 10 * time.Minute

	// prelude stops at the first failure, and ends the script's process group once the test has closed its input or died.
	prelude = "set -e\n(read -r || kill 0) <&0 &>/dev/null & disown\nexec </dev/null\n"
)

var (
	headingOrBlock = regexp.MustCompile("(?ms)^#+ ([^\n]*)|^```(\\w+)\n(.*?)^```")
	promisedOutput = regexp.MustCompile(`(?m)^bin/ask .*# (.*)$`)
	port           = regexp.MustCompile(`\b200\d\d\b`)
)

// script is the page as a shell script, without one section and on free ports.
func script(t *testing.T, without string) string {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/tutorial.md"))
	require.NoError(t, err)
	require.Contains(t, string(page), "# "+without+"\n")
	var text strings.Builder
	var section string
	for _, match := range headingOrBlock.FindAllStringSubmatch(string(page), -1) {
		switch heading, language, code := match[1], match[2], match[3]; {
		case heading != "":
			section = heading
		case section == without:
		case language == "go":
			name, source, _ := strings.Cut(strings.TrimPrefix(code, "// "), "\n")
			fmt.Fprintf(&text, "cat >%s <<'END'\n%sEND\n", name, source)
		default:
			text.WriteString(code)
		}
	}
	ports := testenv.Ports(t, portCount)
	return port.ReplaceAllStringFunc(text.String(), func(fixed string) string {
		number, _ := strconv.Atoi(fixed)
		return strconv.Itoa(ports[number-firstPort])
	})
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = testenv.Root(), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s%s", cmd, out, &stderr)
	return strings.TrimSpace(string(out))
}

// userEnvironment has Go, a C compiler and git, but no network and none of the tools that build the archive.
func userEnvironment(t *testing.T) []string {
	tools := t.TempDir()
	for _, name := range []string{"cargo", "rustc", "cmake", "java", "javac", "make"} {
		require.NoError(t, os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\necho \"$0 is not installed\" >&2; exit 127\n"), 0o700))
	}
	// The checkout's module cache stands in for a proxy, once it has every go.mod.
	run(t, "go", "mod", "graph")
	return append(os.Environ(),
		"PATH="+tools+":"+filepath.Join(run(t, "go", "env", "GOROOT"), "bin")+":"+os.Getenv("PATH"),
		"GOPROXY=file://"+run(t, "go", "env", "GOMODCACHE")+"/cache/download", "GOSUMDB=off", "GOTOOLCHAIN=local", "GOWORK=off",
		"GOFLAGS=-modcacherw -buildvcs=false", "GIT_CONFIG_GLOBAL="+filepath.Join(tools, "gitconfig"), "GIT_ALLOW_PROTOCOL=file")
}

func follow(t *testing.T, archive, script string, environment []string) (home string) {
	home = t.TempDir()
	require.NoError(t, os.Symlink(archive, filepath.Join(home, filepath.Base(archive))))
	t.Cleanup(func() {
		if logs, _ := filepath.Glob(filepath.Join(home, "counter/*.log")); t.Failed() && logs != nil {
			t.Log(run(t, append([]string{"tail", "-n", "30"}, logs...)...))
		}
	})
	require.NoError(t, os.WriteFile(filepath.Join(home, "tutorial.sh"), []byte(prelude+script), 0o600))
	cmd := exec.Command("bash", "tutorial.sh")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = home, environment, &syscall.SysProcAttr{Setpgid: true}
	shell := testenv.StartCmd(t, cmd)
	defer shell.Stdin.Close()
	ctx, cancel := context.WithTimeout(t.Context(), buildPatience)
	defer cancel()
	require.NoError(t, shell.Await(ctx, "the build", func() bool {
		_, err := os.Stat(filepath.Join(home, "counter/data"))
		return err == nil
	}))
	require.NoError(t, shell.Wait())

	var promised []string
	for _, match := range promisedOutput.FindAllStringSubmatch(script, -1) {
		promised = append(promised, match[1])
	}
	require.NotEmpty(t, promised)
	reply := regexp.MustCompile(`^\w+: \d+$`)
	assert.Equal(t, promised, slices.DeleteFunc(slices.Clone(shell.Lines()), func(line string) bool { return !reply.MatchString(line) }))
	assert.Regexp(t, `message session=\d+ length=5  pears`, shell.Output())
	return home
}

func TestTheTutorialWorksOutsideTheCheckout(t *testing.T) {
	dist := t.TempDir()
	run(t, "make", "dist", "DIST_DIR="+dist)
	built, err := filepath.Glob(filepath.Join(dist, "skein-*.tar.gz"))
	require.NoError(t, err)
	require.Len(t, built, 1)
	// Nothing may depend on where the archive was put together.
	require.NoError(t, os.RemoveAll(strings.TrimSuffix(built[0], ".tar.gz")))
	environment := userEnvironment(t)

	t.Run(fromArchive, func(t *testing.T) {
		t.Parallel()
		home := follow(t, built[0], script(t, fromGit), environment)
		checkLinks(t, filepath.Join(home, "skein/share/skein"))
		checkNotices(t, filepath.Join(home, "skein"), filepath.Join(home, "counter/bin/counter"))
	})
	t.Run(fromGit, func(t *testing.T) {
		t.Parallel()
		// The repository holds the files as they are now, committed or not.
		repository := t.TempDir()
		run(t, "git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
		git := []string{"git", "--git-dir", repository, "--work-tree", ".", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}
		run(t, append(git, "add", "--all")...)
		run(t, append(git, "commit", "--quiet", "--no-verify", "--message", "Skein")...)
		follow(t, built[0], script(t, fromArchive), slices.Concat(environment, []string{"REPOSITORY=file://" + repository, "GOMODCACHE=" + t.TempDir()}))
	})
}

// checkNotices goes by what the programs say that they link.
func checkNotices(t *testing.T, root, service string) {
	parts := []string{"aeron", "go"}
	for line := range strings.Lines(run(t, "go", "version", "-m", filepath.Join(root, "bin"), service)) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] == "dep" && !strings.HasSuffix(fields[1], "/skein") {
			parts = append(parts, fields[1]+"@"+fields[2])
		}
	}
	require.Greater(t, len(parts), 10)
	for _, part := range parts {
		notices, err := filepath.Glob(filepath.Join(root, "share/licenses/skein", part, "[Ll]*"))
		require.NoError(t, err)
		assert.NotEmpty(t, notices, part)
	}
}
