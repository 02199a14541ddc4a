// Package aeron binds the official Aeron C client. It works with any media driver, C or Java.
//
// Connect gives a Client, which adds publications, subscriptions and counters. Each add has a blocking
// form that takes a context, and an Async form that returns a Pending to poll.
//
// Writes cross into C once. Polls, positions and counters read the driver's shared memory from Go.
// Neither allocates.
//
// Anything may be closed at any time, in any order and from any goroutine, handlers included, and stays
// safe to call afterwards. The same holds when the driver dies or the client times out.
package aeron
