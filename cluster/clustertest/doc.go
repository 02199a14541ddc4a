// Package clustertest runs a service in a whole cluster inside a test.
//
// The members are the production archive, consensus module and service container, on a simulated network,
// disk and clock. Nothing is bound or written, a minute of time-outs passes in well under a second, and the
// same seed gives the same run.
//
// Everything happens on the test's goroutine, and only during calls to this package, so a test may read
// a member's service between them without locks. A call that cannot finish fails the test, with the members' log.
package clustertest
