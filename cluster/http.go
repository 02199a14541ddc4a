package cluster

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/skein/skein/internal/loop"
)

// serveHTTP answers on the plan's address, if it has one, until the member stops.
func (m *Member) serveHTTP(_ *loop.Loop, r *loop.Runner, p *plan) error {
	if p.httpAddress == "" {
		return nil
	}
	listener, err := net.Listen("tcp", p.httpAddress)
	if err != nil {
		return fmt.Errorf("skein.http.address: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }()
	r.AtEnd(server.Close)
	return nil
}
