package consensus

import (
	"errors"

	"github.com/skein/skein/internal/clusterenv"
)

// ErrShutdown is how a module ends when an operator has shut the cluster down.
var ErrShutdown = errors.New("the cluster was shut down")

// ErrNilAuthenticator refuses an [AuthenticatorFunc] that is nil, which is surely not meant as "admit anyone".
var ErrNilAuthenticator = errors.New("authenticator cannot be null")

// Faults that the module counts and logs, and then carries on. Operators search for these texts.
var (
	// ErrPrincipalTooLong refuses a client whose [Verdict] names a principal of over [MaxPrincipalLength] bytes.
	ErrPrincipalTooLong = errors.New("encoded principal max length")
	// ErrDuplicateService says that two containers have one service id.
	ErrDuplicateService = errors.New("initial ack already received from service")
	// ErrAlreadyConnected says that a session was connected twice. Its first publication is untouched.
	ErrAlreadyConnected = clusterenv.ErrAlreadyConnected
)
