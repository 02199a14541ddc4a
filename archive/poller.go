package archive

import (
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/native"
)

// ClientConfig says how to reach an archive. The zero value reaches one on the same media driver.
type ClientConfig struct {
	// RequestChannel is the archive's control channel, such as aeron:udp?endpoint=HOST:8010. The default is IPC.
	RequestChannel string
	// ResponseChannel is where the archive answers, such as aeron:udp?endpoint=THIS_HOST:0, or a channel with
	// control-mode=response. It is required unless requests go over IPC. Clients may share one.
	ResponseChannel string
	// The stream ids default to 10 and 20.
	RequestStreamID, ResponseStreamID int32
	// MessageTimeout bounds connecting, and each wait for a reply. The default is 10 s.
	MessageTimeout time.Duration
	// Credentials are shown to an archive that authenticates. The default is none.
	Credentials Credentials
	// Name appears in the label of the archive's counter for this session.
	Name string
}

// Poller is the client for a loop that must never wait. It belongs to one goroutine at a time.
//
// It has the requests of [Client] under the same names, less the context. Each queues the request and returns
// a *[Call]. Listings take a count: ListRecording, ListRecordings, ListRecordingsFor and ListSubscriptions.
// StartMerge returns a *[Merge].
//
// Poll(now) sends the queue and hands out answers, and must be called every few seconds at least. Its error is
// final. Connected, ArchiveID, ControlSessionID, Err and Close are the rest.
type Poller = archiveclient.Client

// Call is a Poller's request. Once Done(), Result() has its value or error, and Recordings() or Subscriptions()
// a listing's entries. CorrelationID() ties later signals and errors to it, and Cancel() withdraws it.
type Call = archiveclient.Call

// Merge is the polled form of [Client.ReplayMerge]. Beside polling the Poller, call Advance(now) to steer it
// and Read(handler) for its messages. Merged() reports the change to the live stream. Close it in any case.
type Merge = archiveclient.Merge

// PollerHandlers are called inside Poll. They may make requests, but must not poll. Either may be nil.
type PollerHandlers struct {
	// OnSignal gets the archive's news of this session's recordings.
	OnSignal func(Signal)
	// OnError gets the errors that answer no waiting call, such as the failure of a replay that had started.
	OnError func(*Error)
}

// NewPoller starts connecting. Requests may be made at once. The caller still closes client.
func NewPoller(client *aeron.Client, cfg ClientConfig, handlers PollerHandlers) (*Poller, error) {
	return archiveclient.New(native.Streams(client), archiveclient.Config{
		RequestChannel: cfg.RequestChannel, RequestStreamID: cfg.RequestStreamID,
		ResponseChannel: cfg.ResponseChannel, ResponseStreamID: cfg.ResponseStreamID,
		MessageTimeout: cfg.MessageTimeout, Credentials: cfg.Credentials, Name: cfg.Name,
		OnSignal: handlers.OnSignal, OnError: handlers.OnError,
	})
}
