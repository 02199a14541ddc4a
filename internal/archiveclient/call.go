package archiveclient

import "time"

// kind says what answers a request. The zero value is one control response.
type kind uint8

const (
	// unanswered is done once it is sent.
	unanswered kind = iota + 1
	// exclusive is answered by one control response, but an archive refuses it while a listing runs.
	exclusive
	// listing is answered by descriptors: as many as were asked for, or fewer and then an "unknown" response.
	listing
	// lookup is a listing of one, for which "unknown" is an error.
	lookup
)

// Call is a request and, in time, its answer. It may be dropped unread.
type Call struct {
	name          string
	kind          kind
	correlationID int64
	request       []byte
	wanted        int64
	// deadline is zero until a connected client has polled.
	deadline time.Time

	// undo, if set, is called with the value of a success that no one waits for any more.
	undo func(value int64) *Call

	done, cancelled bool
	value           int64
	err             error
	recordings      []Recording
	subscriptions   []RecordingSubscription
}

// CorrelationID ties later signals and errors to this request.
func (c *Call) CorrelationID() int64 { return c.correlationID }

// Done reports whether Result is final.
func (c *Call) Done() bool { return c.done || c.cancelled }

// Result is the value that the request's method describes; for a listing, the number of entries.
func (c *Call) Result() (int64, error) {
	switch {
	case c.cancelled:
		return Null, ErrCanceled
	case !c.done:
		return Null, ErrPending
	}
	return c.value, c.err
}

// Recordings holds the entries of a listing of recordings.
func (c *Call) Recordings() []Recording { return c.recordings }

// Subscriptions holds the entries of a listing of recording subscriptions.
func (c *Call) Subscriptions() []RecordingSubscription { return c.subscriptions }

// Cancel withdraws a request that has not been sent. One that has been sent still takes effect.
func (c *Call) Cancel() { c.cancelled = c.cancelled || !c.done }

func (c *Call) expect(answer kind, entries int32) *Call {
	c.kind, c.wanted = answer, int64(entries)
	return c
}

// takesTurn reports whether the archive allows only one such call at a time.
func (c *Call) takesTurn() bool { return c.kind >= exclusive }

func (c *Call) listed() int64 { return int64(len(c.recordings) + len(c.subscriptions)) }

func (c *Call) succeed(value int64) { c.done, c.value, c.request = true, value, nil }

func (c *Call) fail(err error) { c.done, c.value, c.err, c.request = true, Null, err, nil }
