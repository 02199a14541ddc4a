package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/skein/skein/cluster/consensus"
)

// StatusPath is where a member serves its [Report].
const StatusPath = "/status"

const (
	// maxConnections keeps callers from using up the file descriptors that the archive needs.
	maxConnections = 128
	patience       = 10 * time.Second
)

// Member is what the endpoints read. Its functions are called from many goroutines.
type Member struct {
	ClusterID, ID int32
	Counters      Source
	// Status is nil in a process that runs only services, and Started then says that they have joined their module.
	Status  func() consensus.Status
	Started func() bool
	// Alive fails when only a restart would help.
	Alive func() error
}

func (m Member) counters() Counters { return Read(m.Counters).OfCluster(m.ClusterID) }

func (m Member) report() Report { return NewReport(m.ClusterID, m.ID, m.Status(), m.counters()) }

func (m Member) ready() error {
	if m.Status == nil {
		if !m.Started() {
			return errors.New("the services are starting")
		}
	} else if err := m.report().checkServing(); err != nil {
		return err
	}
	return m.Alive()
}

func (m Member) serveStatus(w http.ResponseWriter, _ *http.Request) {
	if m.Status == nil {
		http.Error(w, "this process runs only services: ask that of the consensus module", http.StatusNotFound)
		return
	}
	report := m.report()
	// A loop that stands still leaves its last status behind.
	if err := m.Alive(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report) // The caller has gone.
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	}
}

// Serve answers on a TCP address until it is closed. The metrics include those of Prometheus's default registry,
// where the runtime's and the service's own are.
func Serve(address string, m Member, log *slog.Logger) (io.Closer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m})
	warnings := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{registry, prometheus.DefaultGatherer}, promhttp.HandlerOpts{
		// A compressor takes more memory than these few kilobytes.
		DisableCompression: true, ErrorLog: warnings, ErrorHandling: promhttp.ContinueOnError,
	}))
	routes.Handle("GET /healthz", probe(m.Alive))
	routes.Handle("GET /readyz", probe(m.ready))
	routes.HandleFunc("GET "+StatusPath, m.serveStatus)

	server := &http.Server{Handler: routes, ReadTimeout: patience, WriteTimeout: patience, MaxHeaderBytes: 16 << 10, ErrorLog: warnings}
	go func() {
		if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			log.Error("monitoring has stopped", "error", err)
		}
	}()
	log.Info("monitoring", "address", listener.Addr().String())
	return endpoints{server, listener}, nil
}

type endpoints struct {
	server   *http.Server
	listener net.Listener
}

// Close frees the port even if the server's goroutine has yet to run.
func (e endpoints) Close() error {
	defer e.listener.Close()
	return e.server.Close()
}
