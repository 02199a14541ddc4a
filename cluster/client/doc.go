// Package client connects to an Aeron Cluster, whether its members are Skein's or Java's.
//
// There are two forms. [Connect] gives a [Client], which any goroutine may use, with calls that block
// and take a context. [Open] gives a [Session], which one goroutine polls, for the lowest latency.
// Both need only the members' ingress endpoints:
//
//	c, err := client.Connect(ctx, client.Config{Endpoints: "0=a:9000,1=b:9000,2=c:9000"})
//
// Messages and replies travel in order and none is skipped, also when a Skein leader hands over. When a leader
// fails, or a session is lost under [Config.Reconnect], whatever was in flight may be lost. The client then reports
// [ErrOutcomeUnknown] and leaves the choice to the application: it never sends what might be applied twice.
package client
