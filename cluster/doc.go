// Package cluster runs a member of an Aeron Cluster inside a Go program.
//
// A member is a media driver, an archive, a consensus module and a service, on one loop. [Start] runs one
// from a [Config], and [Main] makes a whole command of one. Write the service against package
// [github.com/skein/skein/cluster/service], and reach it with [Connect].
package cluster
