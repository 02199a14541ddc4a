package archiveserver

import (
	"net"
	"strconv"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/hostset"
)

// maxChannelLength lets a descriptor, which holds a channel twice, fit one message of a 64 KiB term.
const maxChannelLength = 4000

// routeKeys are the parameters that Java's archive keeps of a channel in a request, in the order that it
// writes them. Tags and the session id among them let a recording share an image with another subscription.
var routeKeys = []string{
	channel.Tags, channel.Endpoint, channel.Interface, channel.Control, channel.ControlMode, channel.SessionID,
	channel.TTL, channel.Alias, channel.CongestionControl, channel.FlowControl, channel.GroupTag, channel.Tether,
	channel.Group, channel.Rejoin, channel.SocketSendBuffer, channel.SocketReceiveBuffer, channel.ReceiverWindow,
	channel.MediaReceiveTimestamp, channel.ReceiveTimestamp, channel.SendTimestamp, channel.ResponseEndpoint,
	channel.ResponseCorrelationID, channel.StreamID,
}

func parseChannel(text []byte) (channel.URI, error) {
	if len(text) > maxChannelLength {
		return channel.URI{}, refusal(archiveclient.CodeGeneric,
			"a channel of %d bytes is over the limit of %d", len(text), maxChannelLength)
	}
	return channel.Parse(string(text))
}

// pick is uri with no spy prefix and only the given parameters, in that order.
func pick(uri channel.URI, keys ...string) channel.URI {
	return copyParams(uri.WithoutSpy().Only(), uri, keys...)
}

func copyParams(to, from channel.URI, keys ...string) channel.URI {
	for _, key := range keys {
		if from.Has(key) {
			to = to.With(key, from.Get(key))
		}
	}
	return to
}

func strip(uri channel.URI) channel.URI { return pick(uri, routeKeys...) }

// subscriptionKey is equal for two requests that would record the same images.
func subscriptionKey(uri channel.URI, streamID int32) string {
	identity := pick(uri, channel.Endpoint, channel.Interface, channel.Control, channel.SessionID, channel.Tags)
	return strconv.Itoa(int(streamID)) + ":" + identity.String()
}

// sparse makes the images of a valid channel take memory only as they are used.
func sparse(text string) string {
	uri, _ := channel.Parse(text)
	return uri.WithDefault(channel.Sparse, "true").String()
}

// anyPortOn is a channel to a free port on the host of the given one, or "" if it names no one host.
func anyPortOn(text string) string {
	uri, _ := channel.Parse(text)
	host := hostset.Host(uri.Get(channel.Endpoint))
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() || ip.IsMulticast() {
		return ""
	}
	return channel.UDP().With(channel.Endpoint, net.JoinHostPort(host, "0")).String()
}
