package archiveclient

import (
	"strings"

	"github.com/skein/skein/internal/channel"
)

// ResolvePort replaces port 0 in uri's endpoint with the port that sub is bound to, and keeps the host.
// It reports false while sub has no socket. Any other channel is returned as it is.
func ResolvePort(uri channel.URI, sub interface{ ResolvedEndpoint() string }) (channel.URI, bool) {
	if !strings.HasSuffix(uri.Get(channel.Endpoint), ":0") {
		return uri, true
	}
	bound := sub.ResolvedEndpoint()
	if bound == "" {
		return uri, false
	}
	return uri.WithResolvedPort(bound), true
}
