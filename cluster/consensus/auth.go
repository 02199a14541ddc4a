package consensus

// MaxPrincipalLength bounds [Verdict.Principal], which goes into the log.
const MaxPrincipalLength = 4 << 10

// MaxCredentialsLength bounds [Attempt.Credentials] and [Attempt.Answer], which are kept for clients not yet known.
const MaxCredentialsLength = 64 << 10

// Authenticator decides who may open a session. It runs on the leader, away from the member's loop, one
// attempt at a time, so it may block briefly.
type Authenticator interface {
	// Authenticate rejects the client by returning an error. The error is logged, and not sent to the client.
	Authenticate(attempt Attempt) (Verdict, error)
}

// Attempt is what a client has shown so far.
type Attempt struct {
	// Source is the host:port that the request came from, or "aeron:ipc".
	Source string
	// Credentials came with the request. They cross the network in clear.
	Credentials []byte
	// Challenge is the last Verdict's, and Answer the client's reply to it. Both are nil at first.
	Challenge, Answer []byte
}

// Verdict admits a client, or asks it for more.
type Verdict struct {
	// Principal names the client to services and to authorisation.
	Principal []byte
	// Challenge, if it is not empty, goes to the client, whose answer makes another Attempt.
	Challenge []byte
}

// AuthenticatorFunc makes an Authenticator of a function.
type AuthenticatorFunc func(Attempt) (Verdict, error)

// Authenticate calls f.
func (f AuthenticatorFunc) Authenticate(attempt Attempt) (Verdict, error) { return f(attempt) }
