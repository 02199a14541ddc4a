package aeron

import "github.com/skein/skein/internal/channel"

// URI is an immutable channel. Get, Has, Int, Size and All read its parameters; With, WithInt, WithDefault,
// Without, Only, AtPosition and Spy return changed copies; String gives the text that the Add methods take.
// A value cannot add a parameter: a bar in it becomes %7C.
type URI = channel.URI

// ParseURI checks a channel's syntax. Its errors match ErrInvalidChannel.
func ParseURI(text string) (URI, error) { return channel.Parse(text) }

// UDP is aeron:udp with no parameters.
func UDP() URI { return channel.UDP() }

// IPC is aeron:ipc with no parameters.
func IPC() URI { return channel.IPC() }
