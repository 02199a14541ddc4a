// Package tutorial follows docs/tutorial.md as a user would, from the archive that make dist builds.
package tutorial
