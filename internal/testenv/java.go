package testenv

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// JavaVersion is the release of Java Aeron that Skein is tested against.
const JavaVersion = "1.49.3"

// Jar returns the path of Java Aeron's jar. If that or a JDK is missing, it skips the test,
// or fails it under CI=true and make test.
func Jar(t testing.TB) string {
	t.Helper()
	home, _ := os.UserHomeDir()
	repository := cmp.Or(os.Getenv("MAVEN_REPOSITORY"), filepath.Join(home, ".m2", "repository"))
	jar := filepath.Join(repository, "io", "aeron", "aeron-all", JavaVersion, "aeron-all-"+JavaVersion+".jar")
	_, err := os.Stat(jar)
	if err == nil {
		_, err = exec.LookPath("javac")
	}
	if err != nil {
		report := t.Skipf
		if os.Getenv("CI") == "true" || os.Getenv("REQUIRE_JAVA") == "true" {
			report = t.Fatalf
		}
		report("the Java peer is missing, and `make java` gets it: %v", err)
	}
	return jar
}

// Java starts a class from Aeron's jar or from interop/java, with system properties, which may be nil.
func Java(t testing.TB, mainClass string, properties map[string]string, args ...string) *Process {
	t.Helper()
	jar := Jar(t)
	compiled.Do(func() { compiled.classes, compiled.err = compileJava(jar) })
	require.NoError(t, compiled.err)
	return Start(t, slices.Concat([]string{
		"java", "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED", "--add-opens=java.base/java.util.zip=ALL-UNNAMED",
		// Tests run several JVMs on few cores, and want a quick start rather than peak speed.
		"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx512m",
		"-cp", jar + ":" + compiled.classes,
	}, Defines(properties), []string{mainClass}, args)...)
}

// Defines returns properties as -Dname=value arguments.
func Defines(properties map[string]string) []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		args = append(args, "-D"+name+"="+properties[name])
	}
	return args
}

var compiled struct {
	sync.Once
	classes string
	err     error
}

// compileJava returns a directory of classes named for the sources' hash, so that it is made once and never changes.
func compileJava(jar string) (string, error) {
	var sources []string
	hash := sha256.New()
	err := filepath.WalkDir(filepath.Join(Root(), "interop", "java"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".java" {
			return err
		}
		text, err := os.ReadFile(path)
		sources = append(sources, path)
		hash.Write(text)
		return err
	})
	parent := filepath.Join(buildDir(), "java")
	classes := filepath.Join(parent, fmt.Sprintf("%x", hash.Sum(nil)[:8]))
	if len(sources) == 0 {
		return classes, nil
	} else if err != nil {
		return "", err
	}
	return classes, withLock(parent, func() error {
		if _, err := os.Stat(classes); err == nil {
			return nil
		}
		partial := classes + ".partial"
		if err := run("javac", append([]string{"-proc:none", "-cp", jar, "-d", partial}, sources...)...); err != nil {
			return err
		}
		return os.Rename(partial, classes)
	})
}
