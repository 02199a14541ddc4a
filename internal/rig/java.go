package rig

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
)

// JavaVersion is the release of Java Aeron that Skein is tested against.
const JavaVersion = "1.49.3"

// QuickStart holds JVM flags for tests, which run several JVMs on few cores and do not need peak speed.
var QuickStart = []string{"-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx512m"}

// Jar returns the path of Java Aeron's jar, and fails if that or a JDK is missing.
func Jar() (string, error) {
	home, _ := os.UserHomeDir()
	repository := cmp.Or(os.Getenv("MAVEN_REPOSITORY"), filepath.Join(home, ".m2", "repository"))
	jar := filepath.Join(repository, "io", "aeron", "aeron-all", JavaVersion, "aeron-all-"+JavaVersion+".jar")
	_, err := os.Stat(jar)
	if err == nil {
		_, err = exec.LookPath("javac")
	}
	if err != nil {
		return "", fmt.Errorf("the Java peer is missing, and `make java` gets it: %w", err)
	}
	return jar, nil
}

// JavaCommand returns the start of a command line that runs, on the given java program, a class from
// Aeron's jar or from interop/java. Properties, the class and its arguments follow.
func (t Tree) JavaCommand(java string, flags ...string) ([]string, error) {
	jar, err := Jar()
	if err != nil {
		return nil, err
	}
	classes, err := t.compileJava(jar)
	return slices.Concat([]string{
		java, "--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED", "--add-opens=java.base/java.util.zip=ALL-UNNAMED",
		"-XX:+UseSerialGC", "-cp", jar + ":" + classes,
	}, flags), err
}

// Defines returns properties as -Dname=value arguments.
func Defines(properties map[string]string) []string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		args = append(args, "-D"+name+"="+properties[name])
	}
	return args
}

// compileJava returns a directory of classes named for the sources' hash, so that it is made once and never changes.
func (t Tree) compileJava(jar string) (string, error) {
	var sources []string
	hash := sha256.New()
	err := filepath.WalkDir(filepath.Join(string(t), "interop", "java"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".java" {
			return err
		}
		text, err := os.ReadFile(path)
		sources = append(sources, path)
		hash.Write(text)
		return err
	})
	parent := filepath.Join(t.buildDir(), "java")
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
		if err := t.run("javac", append([]string{"-proc:none", "-cp", jar, "-d", partial}, sources...)...); err != nil {
			return err
		}
		return os.Rename(partial, classes)
	})
}
