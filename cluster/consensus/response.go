package consensus

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/stream"
)

// maxResponseTerm bounds a response channel's term length, of which the driver allocates three times.
const maxResponseTerm = 16 << 20

// responseKeys are the parameters that a client may choose. The others could keep the publication's memory after
// its close, as linger does, or tie it to one of the member's own, as tags do.
var responseKeys = []string{
	channel.Endpoint, channel.Interface, channel.Control, channel.ControlMode, channel.TTL, channel.SessionID, channel.Alias,
	channel.TermLength, channel.MTU, channel.Sparse, channel.FlowControl, channel.GroupTag, channel.Group, channel.Rejoin, channel.Reliable,
}

// responseChannel limits what a caller can ask for before it has been authenticated.
func (m *Module) responseChannel(requested string, streamID int32, image stream.Image) (channel.URI, error) {
	uri, err := trimResponse(requested)
	switch {
	case err != nil:
		return uri, err
	case uri.IsIPC() && isInnerStream(&m.env.Wiring, streamID):
		return uri, fmt.Errorf("IPC stream %d is one of the member's own: choose another response stream", streamID)
	case uri.IsIPC():
		return uri, nil
	}
	for key, value := range m.cfg.egress.All() {
		uri = uri.With(key, value)
	}
	if uri.Get(channel.ControlMode) == channel.ControlModeResponse {
		uri = uri.WithInt(channel.ResponseCorrelationID, image.Info().CorrelationID)
		if m.cfg.self.EgressResponse != "" {
			uri = uri.With(channel.Control, m.cfg.self.EgressResponse)
		}
	}
	return uri, nil
}

func trimResponse(requested string) (channel.URI, error) {
	uri, err := channel.Parse(requested)
	if err != nil {
		return uri, err
	}
	if uri = uri.Only(responseKeys...); strings.HasPrefix(uri.Get(channel.SessionID), "tag:") {
		uri = uri.Without(channel.SessionID)
	}
	// The driver reads more spellings of a size than Size does, so one that is not understood cannot be passed on.
	length, err := uri.Size(channel.TermLength)
	if length > maxResponseTerm {
		uri = uri.WithInt(channel.TermLength, maxResponseTerm)
	}
	return uri, err
}

// checkResponseRoute keeps a client from having this member send into another's streams, where it would be trusted,
// or bind a port that it needs later. Only ports are compared, since a host has many names.
func (m *Module) checkResponseRoute(uri channel.URI, streamID int32) error {
	toMember := slices.ContainsFunc(m.cfg.Members, func(member Member) bool { return member.hasPort(uri.Get(channel.Endpoint)) })
	// The log may also be received on a port that the system chose.
	if streamID == m.env.LogStream || toMember && isInnerStream(&m.env.Wiring, streamID) {
		return fmt.Errorf("stream %d is one of the members' own: choose another response stream", streamID)
	}
	for _, key := range []string{channel.Control, channel.Interface} {
		if bound, _, _ := strings.Cut(uri.Get(key), "/"); m.cfg.self.hasPort(bound) {
			return fmt.Errorf("%s=%s names one of the member's own ports", key, bound)
		}
	}
	return nil
}

// hasPort leaves out the port of egress responses, which is for clients. A port that is not a plain number
// counts as a match, since the driver may read one into it.
func (m *Member) hasPort(endpoint string) bool {
	_, text, err := net.SplitHostPort(endpoint)
	if err != nil {
		return false
	}
	port, err := strconv.ParseUint(text, 10, 16)
	return err != nil || port != 0 && slices.ContainsFunc([]string{m.Ingress, m.Consensus, m.Log, m.Catchup, m.Archive, m.ArchiveResponse},
		func(own string) bool { return strings.HasSuffix(own, fmt.Sprint(":", port)) })
}

func isInnerStream(w *clusterenv.Wiring, id int32) bool {
	archiveResponses := 120 + 100*w.ClusterID
	return id >= archiveResponses && id <= archiveResponses+clusterenv.MaxServices || slices.Contains([]int32{
		w.ServiceStream, w.ModuleStream, w.ReplayStream, w.ServiceSnapshotStream, w.ModuleSnapshotStream,
		w.LogStream, w.IngressStream, w.ConsensusStream, w.ConsensusStream + kinStreamOffset, w.ArchiveStream,
	}, id)
}
