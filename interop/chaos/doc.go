// Package chaos breaks real members of examples/kv, each in a network namespace of its own, and checks that what
// their clients see is linearizable. It holds only tests; `make chaos` runs them for long.
package chaos
