// Package archive records Aeron streams to disk and replays them. It holds a client and a server, each of
// which works with its Java counterpart.
//
// [Connect] gives a [Client], whose calls block, take a context and may be made from any goroutine.
// [NewPoller] gives the same requests to a loop that must never wait.
package archive
