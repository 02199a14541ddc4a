package clustertool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/monitor"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/votefile"
)

// maxAnswer bounds what is read from an address that may be anything but a member's.
const maxAnswer = 64 << 10

// ErrNotReady says that some member did not answer, is in an election or is recovering.
var ErrNotReady = errors.New("not every member is ready")

// Sighting is what one member said, or why it said nothing.
type Sighting struct {
	Target string `json:"target"`
	*monitor.Report
	// Lag is how many bytes of the log the member's commit position is behind its leader's, or -1 if the leader was not seen.
	Lag     int64  `json:"lag"`
	Failure string `json:"failure,omitempty"`
}

// Status asks all members at once and prints a line for each. It fails with ErrNotReady unless all are ready.
// A target is a member's directory on this host, or its HTTP address.
func Status(ctx context.Context, c *console.Console, targets []string, timeout time.Duration) error {
	seen := make([]Sighting, len(targets))
	var asking sync.WaitGroup
	for i, target := range targets {
		asking.Go(func() {
			report, err := ask(ctx, target, timeout)
			if seen[i] = (Sighting{Target: target, Report: report, Lag: clusterenv.None}); err != nil {
				seen[i].Failure = err.Error()
			}
		})
	}
	if asking.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var unready error
	for i := range seen {
		if seen[i].Report == nil || !seen[i].Ready {
			unready = ErrNotReady
		}
		seen[i].measureLag(seen)
	}
	if err := c.Print(seen, func(w io.Writer) { writeSightings(w, seen) }); err != nil {
		return err
	}
	return unready
}

// measureLag goes by the leader of the latest term, since one that is cut off may not know yet that it is deposed.
func (s *Sighting) measureLag(all []Sighting) {
	if s.Report == nil || s.Commit < 0 {
		return
	}
	term := s.Term
	for _, other := range all {
		if other.Report != nil && other.ClusterID == s.ClusterID && other.Role == consensus.Leader.String() && other.Term >= term {
			term, s.Lag = other.Term, max(other.Commit-s.Commit, 0)
		}
	}
}

func writeSightings(w io.Writer, seen []Sighting) {
	console.Row(w, "TARGET", "ID", "ROLE", "TERM", "LEADER", "START", "COMMIT", "LAG", "SESSIONS", "ERRORS", "STATE")
	for _, s := range seen {
		if s.Report == nil {
			console.Row(w, s.Target, "-", "-", "-", "-", "-", "-", "-", "-", "-", s.Failure)
			continue
		}
		console.Row(w, s.Target, s.MemberID, s.Role, known(s.Term, s.Term), known(int64(s.LeaderID), s.LeaderID),
			known(s.LogStart, s.LogStart), known(s.Commit, s.Commit), known(s.Lag, console.Size(s.Lag)), s.Sessions, s.Errors.Total(), describeState(s.Report))
	}
}

func describeState(r *monitor.Report) string {
	if r.Starting() {
		return monitor.ErrStarting.Error()
	}
	state := r.State
	if r.Election != consensus.ElectionClosed.String() {
		state = "election: " + r.Election
	}
	if r.Recovering {
		state += ", recovering"
	}
	if r.ToFetch > 0 {
		state += fmt.Sprintf(", fetched %s of %s", console.Size(r.Fetched), console.Size(r.ToFetch))
	}
	if r.DivergedAt > 0 {
		state += fmt.Sprint(", snapshots DIVERGED at ", r.DivergedAt)
	}
	return state
}

// known writes a dash for a negative value.
func known(value int64, text any) any {
	if value < 0 {
		return "-"
	}
	return text
}

func ask(ctx context.Context, target string, timeout time.Duration) (*monitor.Report, error) {
	if strings.Contains(target, "://") {
		return fetchReport(ctx, target, timeout)
	}
	if _, err := os.Stat(target); err != nil && !strings.Contains(target, "/") {
		if _, _, err := net.SplitHostPort(target); err == nil {
			return fetchReport(ctx, "http://"+target, timeout)
		}
	}
	if _, err := os.Stat(target); errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("no such directory, and not a host:port")
	}
	t := &Tool{Timeout: timeout}
	t.Dir, t.ArchiveDir = recorded.MemberDirs(target, "")
	return t.report(ctx)
}

func fetchReport(ctx context.Context, base string, timeout time.Duration) (*monitor.Report, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(strings.TrimSuffix(base, "/"), monitor.StatusPath)+monitor.StatusPath, nil)
	if err != nil {
		return nil, err
	}
	client := http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if os.IsTimeout(err) {
		return nil, fmt.Errorf("no answer within %v", timeout)
	} else if err != nil {
		return nil, errors.Unwrap(err) // The wrapping only repeats the target.
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("HTTP status %d: %.120s", response.StatusCode, strings.TrimSpace(string(body)))
	}
	report := new(monitor.Report)
	if json.Unmarshal(body, report) != nil || report.Role == "" {
		return nil, errors.New("the answer is not a member's status")
	}
	return report, nil
}

// report reads the counters that Skein's members and Java's share.
func (t *Tool) report(ctx context.Context) (report *monitor.Report, err error) {
	err = t.withLive(ctx, markfile.ConsensusModule, func(ctx context.Context, l *live) error {
		leader := int32(clusterenv.None)
		// A module may not answer during an election. At other times its answer shows that the counters are a live one's.
		if l.counter(clusterenv.CounterElectionState).is(int64(consensus.ElectionClosed)) {
			answer, err := l.ask(ctx)
			if err != nil {
				return err
			}
			leader = answer.LeaderMemberID
		}
		entries, err := t.entries()
		if err != nil {
			return err
		}
		counters := monitor.Read(l.client.Counters()).OfCluster(l.ClusterID)
		status := counters.Status()
		status.LeaderID, status.AppendPosition = int(leader), counters.Recorded(entries.RecordingID())
		_, err = os.Stat(filepath.Join(t.Dir, votefile.RecoveringName))
		status.Recovering = err == nil && !l.mark.Foreign
		report = new(monitor.NewReport(l.ClusterID, l.MemberID, status, counters))
		return nil
	})
	return report, err
}
