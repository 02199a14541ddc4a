// Package consensus is the consensus module: it elects a leader, replicates the log, decides what is
// committed and keeps client sessions. It speaks Java Aeron's member protocol and writes its files.
//
// Programs start it through [github.com/skein/skein/cluster.Start], and meet this package as
// [Config], [Status] and [Authenticator].
//
// The module is polled and never waits. Two routines do its main work. One takes the member through rounds
// of canvassing and then leading or following; it writes the log and learns what is committed. The other
// applies what is committed, to the module's own state and to the services. That state depends on the
// committed log alone, even on the leader, so nothing has to be undone when leadership is lost.
package consensus
