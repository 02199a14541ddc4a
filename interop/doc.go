// Package interop tests Skein's programs against Java Aeron's, as real processes.
package interop
