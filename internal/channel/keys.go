package channel

// Parameter names.
const (
	Endpoint              = "endpoint"
	Interface             = "interface"
	Control               = "control"
	ControlMode           = "control-mode"
	InitialTermID         = "init-term-id"
	TermID                = "term-id"
	TermOffset            = "term-offset"
	TermLength            = "term-length"
	MTU                   = "mtu"
	TTL                   = "ttl"
	SessionID             = "session-id"
	StreamID              = "stream-id"
	Linger                = "linger"
	Reliable              = "reliable"
	Tags                  = "tags"
	Sparse                = "sparse"
	Alias                 = "alias"
	EOS                   = "eos"
	Tether                = "tether"
	Group                 = "group"
	GroupTag              = "gtag"
	Rejoin                = "rejoin"
	CongestionControl     = "cc"
	FlowControl           = "fc"
	SpiesSimulateConnect  = "ssc"
	SocketSendBuffer      = "so-sndbuf"
	SocketReceiveBuffer   = "so-rcvbuf"
	ReceiverWindow        = "rcv-wnd"
	PublicationWindow     = "pub-wnd"
	MediaReceiveTimestamp = "media-rcv-ts-offset"
	ReceiveTimestamp      = "channel-rcv-ts-offset"
	SendTimestamp         = "channel-snd-ts-offset"
	ResponseEndpoint      = "response-endpoint"
	ResponseCorrelationID = "response-correlation-id"
	NakDelay              = "nak-delay"
	MaxResend             = "max-resend"
	UntetheredWindowLimit = "untethered-window-limit-timeout"
	UntetheredLinger      = "untethered-linger-timeout"
	UntetheredResting     = "untethered-resting-timeout"
)

// Values of ControlMode.
const (
	ControlModeManual   = "manual"
	ControlModeDynamic  = "dynamic"
	ControlModeResponse = "response"
)

// Values of URI.Media.
const (
	MediaUDP = "udp"
	MediaIPC = "ipc"
)
