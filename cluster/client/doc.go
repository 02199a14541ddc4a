// Package client connects to an Aeron Cluster, whether its members are Skein's or Java's.
//
// There are two forms. [Connect] gives a [Client], which any goroutine may use, with calls that block
// and take a context. [Open] gives a [Session], which one goroutine polls, for the lowest latency.
// Both need only the members' ingress endpoints:
//
//	c, err := client.Connect(ctx, client.Config{Endpoints: "0=a:9000,1=b:9000,2=c:9000"})
//
// While the leader stays the same, messages and replies travel in order and none is skipped; if that
// cannot be kept, the session closes. When the leader changes, whatever was in flight may be lost. The
// client sends nothing twice. It reports a [LeaderChangedError] and leaves the choice to the application.
package client
