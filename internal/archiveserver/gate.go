package archiveserver

import (
	"crypto/subtle"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/hostset"
)

// Login is a client's attempt to open a session.
type Login struct {
	SessionID int64
	// Source is the client's address and port, or "aeron:ipc".
	Source string
	// Credentials came with the connect request or, when Challenge is set, in answer to that.
	Credentials, Challenge []byte
}

// Verdict is the answer to a Login. The zero value rejects it.
type Verdict struct {
	Accept bool
	// Principal names whom an accepted session has proved to be, which gives it full rights. A session
	// without one is anonymous, and has the rights of its host.
	Principal []byte
	// Challenge, when set, is sent to the client, whose answer comes back as another Login.
	Challenge []byte
}

// Action is a kind of request.
type Action struct {
	// TemplateID is the request's id in the archive's SBE schema.
	TemplateID int
	// Name is a short phrase, such as "truncate recording".
	Name string
	// Changes is false for requests that only list or replay.
	Changes bool
}

// secretPrincipal is what Authorise sees of a session that showed the secret.
var secretPrincipal = []byte("secret")

// gate decides who may do what. Its methods may block, and are safe for concurrent use.
type gate struct {
	hosts        *hostset.Set
	secret       []byte
	authenticate func(Login) Verdict
}

// admission is the gate's answer to a login.
type admission struct {
	Verdict
	// mayChange is false for a session that may only list and replay, and only to allowed hosts.
	mayChange bool
	// refusal is set unless the login is accepted or challenged.
	refusal error
	// unanswerable says that nothing may be sent on the response channel.
	unanswerable bool
}

func newGate(cfg *Config, lookup func(string) ([]string, error)) *gate {
	return &gate{hosts: hostset.New(cfg.AllowedHosts, lookup), secret: cfg.Secret, authenticate: cfg.Authenticate}
}

// blocks reports whether admit may block for a login from host.
func (g *gate) blocks(host string) bool { return g.authenticate != nil || !hostset.IsLocal(host) }

func (g *gate) admit(login Login, response channel.URI, now time.Time) admission {
	host := hostset.Host(login.Source)
	a := admission{Verdict: g.judge(login)}
	switch {
	case len(a.Challenge) > 0:
		a.Accept = false
	case !a.Accept:
		a.refusal = refusal(archiveclient.CodeAuthenticationRejected, "authentication rejected")
	case len(a.Principal) > 0 || hostset.IsLocal(host):
		a.mayChange = true
	case !g.hosts.Contains(host, now):
		a.Accept, a.refusal = false, refusal(archiveclient.CodeAuthenticationRejected,
			"authentication rejected: host %s is not allowed: add it to %s, or connect with credentials (%s)",
			host, allowedHostsProp, secretProp)
	}
	if !a.mayChange && !hostset.IsLocal(host) {
		if err := g.checkTarget(response, host, now); err != nil {
			return admission{refusal: err, unanswerable: true}
		}
		// An allowed host would take a stranger's stream for this host's.
		a.unanswerable = a.refusal != nil && !g.leadsOnlyTo(response, host)
	}
	return a
}

func (g *gate) judge(login Login) Verdict {
	switch {
	case len(g.secret) > 0 && subtle.ConstantTimeCompare(g.secret, login.Credentials) == 1:
		return Verdict{Accept: true, Principal: secretPrincipal}
	case g.authenticate != nil:
		return g.authenticate(login)
	}
	return Verdict{Accept: len(g.secret) == 0 || len(login.Credentials) == 0}
}

// leadsOnlyTo is for a channel that checkTarget has passed. One that names a local address could have the archive
// hold a port that its member needs.
func (g *gate) leadsOnlyTo(uri channel.URI, source string) bool {
	if uri.Has(channel.Control) || uri.Has(channel.Interface) {
		return false
	}
	if !uri.Has(channel.Endpoint) {
		return true
	}
	addresses, _ := g.hosts.Resolve(hostset.Host(uri.Get(channel.Endpoint)))
	return len(addresses) > 0 && !slices.ContainsFunc(addresses, func(a string) bool { return a != source })
}

// checkTarget keeps a remote session without credentials from having the archive publish anywhere but to
// that session's own host or an allowed one.
func (g *gate) checkTarget(uri channel.URI, source string, now time.Time) error {
	if !uri.IsIPC() && archiveclient.IsResponseChannel(uri) && !uri.Has(channel.Endpoint) {
		return nil
	}
	reason := "it has no endpoint"
	if host := hostset.Host(uri.Get(channel.Endpoint)); !uri.IsIPC() && host != "" {
		addresses, err := g.hosts.Resolve(host)
		switch {
		case uri.Has(channel.Control) && !archiveclient.IsResponseChannel(uri) || uri.Get(channel.ControlMode) == channel.ControlModeDynamic:
			reason = "any host could join it"
		case err != nil || len(addresses) == 0:
			reason = "its host cannot be resolved"
		case slices.ContainsFunc(addresses, func(a string) bool { return a != source && !g.hosts.Contains(a, now) }):
			reason = fmt.Sprintf("its host is neither the client's nor in %s", allowedHostsProp)
		default:
			return nil
		}
	}
	return refusal(archiveclient.CodeUnauthorisedAction,
		"unauthorised action: %s may not have the archive send to %q without credentials (%s): %s", source, uri, secretProp, reason)
}
