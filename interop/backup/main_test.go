package backup

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
)

// roleVariable makes the test binary one of the programs that the tests start.
const roleVariable = "BACKUP_TEST_ROLE"

func TestMain(m *testing.M) {
	switch role := os.Getenv(roleVariable); role {
	case "":
		m.Run()
	case "member", "guarded member":
		cfg := cluster.Config{Service: new(tally), Consensus: consensus.Config{AuthoriseSnapshot: func([]byte) bool { return true }}}
		if role != "member" {
			cfg.Consensus.Authenticator = consensus.AuthenticatorFunc(twoSteps)
		}
		os.Exit(cluster.Main(cfg))
	default:
		fmt.Println(backUpUntilKilled(role, os.Args[1], os.Args[2], os.Args[3]))
		os.Exit(1)
	}
}

// backUpUntilKilled sends itself SIGKILL as it enters a state. It goes on meanwhile, so the moment varies.
func backUpUntilKilled(state, endpoints, dir, driverDir string) error {
	running, err := backup.Start(context.Background(), backup.Config{
		Endpoints: endpoints, Dir: dir, AeronDir: driverDir, ExternalDriver: os.Args[4] == "true",
		Listener: func(e backup.Event) {
			if e.Kind == backup.StateChanged && e.Status.State.String() == state {
				go func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) }()
			}
		},
	})
	if err != nil {
		return err
	}
	<-running.Done()
	return running.Close()
}

// twoSteps does as the Java members' authenticator does.
func twoSteps(attempt consensus.Attempt) (consensus.Verdict, error) {
	switch name := string(attempt.Credentials); {
	case name == "guest":
		return consensus.Verdict{}, nil
	case name == "admin" && attempt.Challenge == nil:
		return consensus.Verdict{Challenge: []byte("password?")}, nil
	case name == "admin" && string(attempt.Answer) == "secret":
		return consensus.Verdict{Principal: attempt.Credentials}, nil
	}
	return consensus.Verdict{}, errors.New("unknown")
}

// tally is the twin of Java's TallyMember.
type tally struct{ Count, Hash uint64 }

func (t *tally) add(message []byte) {
	for _, b := range message {
		t.Hash = t.Hash*31 + uint64(b)
	}
	t.Count += uint64(min(len(message), 1))
}

func (t *tally) encode() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, t.Count), t.Hash)
}

func (t *tally) decode(data []byte) error {
	_, err := binary.Decode(data, binary.LittleEndian, t)
	return err
}

func (t *tally) Apply(_ *service.Cluster, m *service.Message) error {
	t.add(m.Data)
	m.Reply(t.encode())
	return nil
}

func (t *tally) Snapshot(w *service.SnapshotWriter) error { return w.WriteMessage(t.encode()) }

func (t *tally) Restore(r *service.SnapshotReader) error {
	data, err := r.ReadMessage()
	if err != nil {
		return err
	}
	return t.decode(data)
}
