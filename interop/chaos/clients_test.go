package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/client"
)

const (
	clients = 4
	// All clients send on one beat, so that a light load still has requests that race.
	beat            = 50 * time.Millisecond
	requestsPerBeat = 2
	// silence is how long a client waits for a reply before it opens another session.
	silence = 5 * time.Second

	// A batch of ballast is four log terms, so a member that misses one must catch up from an archive.
	ballastLength = 16 << 10
	ballastWrites = 4 * segmentLength / ballastLength
)

// numbering is how the store knows a repeat, and a client its reply.
type numbering struct{ Client, Number int64 }

// caller is a client of the store, over as many sessions as it takes.
type caller struct {
	site    *site
	id      int
	logger  *slog.Logger
	session *client.Session
	last    numbering
}

func (s *site) newCaller(id int) *caller {
	log, err := os.Create(filepath.Join(s.evidence, fmt.Sprint("client", id, ".log")))
	s.must(err)
	s.t.Cleanup(func() { _ = log.Close() })
	return &caller{site: s, id: id, logger: slog.New(slog.NewTextHandler(log, nil))}
}

func (s *site) untilBeat() time.Duration { return beat - s.history.now()%beat }

// startClients returns a function that stops them, and waits for that.
func (s *site) startClients(seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	for id := range clients {
		c := s.newCaller(id)
		running.Go(func() { c.work(ctx, rand.New(rand.NewPCG(seed, uint64(id)+1))) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

// work makes random requests. Half of the clients repeat one until it is answered, which must not run it twice.
// The others give up at the first trouble, and leave its outcome unknown.
func (c *caller) work(ctx context.Context, random *rand.Rand) {
	defer c.hangUp()
	s, persistent := c.site, c.id%2 == 0
	for c.greet(ctx); ctx.Err() == nil; time.Sleep(s.untilBeat()) {
		for i := 0; i < requestsPerBeat && c.connect(ctx) == nil; i++ {
			k, r := s.history.invent(random)
			end := s.history.begin(c.id, k, r)
			end(c.ask(ctx, r, persistent))
		}
		for i := 0; i < 8 && c.id == 0 && s.ballast.Load() > 0; i++ {
			c.ask(ctx, request{Verb: "set", Key: "ballast", Value: strings.Repeat("x", ballastLength)}, true)
			s.ballast.Add(-1)
		}
	}
}

func (s *site) addBallast() { s.ballast.Add(ballastWrites) }

func (s *site) awaitBallast() {
	s.await("the cluster to take the ballast", func() error {
		if left := s.ballast.Load(); left > 0 {
			return fmt.Errorf("%d writes are left", left)
		}
		return nil
	})
}

// readEveryKey ends each key's history with a read, which shows whether its last write has survived.
func (s *site) readEveryKey() {
	ctx, cancel := context.WithTimeout(s.ctx, 2*patience)
	defer cancel()
	c := s.newCaller(clients)
	defer c.hangUp()
	c.greet(ctx)
	for _, k := range s.history.keys {
		r := request{Verb: "get", Key: k.name}
		end := s.history.begin(c.id, k, r)
		end(c.ask(ctx, r, true))
		s.must(context.Cause(ctx))
	}
}

func (c *caller) greet(ctx context.Context) {
	for c.last.Client == 0 && ctx.Err() == nil {
		c.last, _, _ = c.exchange(ctx, request{Verb: "hello"})
	}
}

// ask returns nil if the outcome is unknown.
func (c *caller) ask(ctx context.Context, r request, persistent bool) *reply {
	c.last.Number++
	for {
		_, answer, err := c.exchange(ctx, r)
		if err == nil {
			return &answer
		}
		c.logger.Info("no reply", "verb", r.Verb, "key", r.Key, "number", c.last.Number, "error", err)
		if !persistent || ctx.Err() != nil {
			return nil
		}
	}
}

// exchange sends a request once, and waits for its reply.
func (c *caller) exchange(ctx context.Context, r request) (numbering, reply, error) {
	data, err := json.Marshal(struct {
		numbering
		request
	}{c.last, r})
	if err == nil {
		err = c.connect(ctx)
	}
	var (
		answer struct {
			numbering
			reply
		}
		sent, answered bool
	)
	receive := func(m client.Message) {
		if !answered {
			c.site.failOn(json.Unmarshal(m.Data, &answer))
			answered = answer.Number == c.last.Number
		}
	}
	for deadline := time.Now().Add(silence); err == nil; {
		if !sent {
			sent = c.session.Offer(data) == nil // Poll reports whatever is final.
		}
		var work int
		work, err = c.session.Poll(receive)
		switch {
		case answered:
			return answer.numbering, answer.reply, nil
		case err != nil:
		case ctx.Err() != nil || time.Now().After(deadline):
			err = errors.New("the cluster is silent")
		case work == 0:
			c.session.Wait(10 * time.Millisecond)
		}
	}
	if !errors.Is(err, client.ErrLeaderChanged) {
		c.hangUp()
	}
	return numbering{}, reply{}, err
}

func (c *caller) connect(ctx context.Context) (err error) {
	if c.session != nil {
		return nil
	}
	c.session, err = client.Open(ctx, client.Config{Endpoints: c.site.ingress, Driver: driver.Config{Properties: smallTerms}, Logger: c.logger})
	if err != nil {
		c.logger.Info("no session", "error", err)
		time.Sleep(beat)
	}
	return err
}

func (c *caller) hangUp() {
	if c.session != nil {
		_ = c.session.Close() // It may have failed already.
		c.session = nil
	}
}
