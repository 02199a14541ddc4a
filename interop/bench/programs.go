package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/interop/harness"
)

// findPrograms takes Skein's programs from bin, and compiles the Java side to run on the newest JDK.
func findPrograms() (programs harness.Programs, err error) {
	top, err := os.Getwd()
	if err != nil {
		return programs, err
	}
	programs.Echo, programs.Skein = filepath.Join(top, "bin", "echo"), filepath.Join(top, "bin", "skein")
	if _, err := os.Stat(programs.Skein); err != nil {
		return programs, fmt.Errorf("run `make bench` in the top directory of Skein's source: %w", err)
	}
	java, version := newestJava()
	fmt.Fprintf(os.Stderr, "Java Aeron %s on JDK %d (%s)\n", rig.JavaVersion, version, java)
	programs.Java, err = rig.Tree(top).JavaCommand(java)
	return programs, err
}

var javaVersion = regexp.MustCompile(`version "(\d+)`)

// newestJava chooses among the java on the path, that of $JAVA_HOME, and those in /usr/lib/jvm.
func newestJava() (newest string, version int) {
	installed, _ := filepath.Glob("/usr/lib/jvm/*/bin/java")
	newest = "java"
	for _, java := range append(installed, "java", os.ExpandEnv("$JAVA_HOME/bin/java")) {
		banner, _ := exec.Command(java, "-version").CombinedOutput()
		if match := javaVersion.FindSubmatch(banner); match != nil {
			if v, _ := strconv.Atoi(string(match[1])); v > version {
				newest, version = java, v
			}
		}
	}
	return newest, version
}
