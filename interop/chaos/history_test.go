package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// Keys are independent, so each is checked alone. One goes out of use at either limit, which bounds its check:
// the search can double with every write whose outcome is unknown.
const (
	liveKeys         = 2
	operationsPerKey = 400
	unknownsPerKey   = 3
	checkTimeout     = time.Minute
)

// request and reply are those of examples/kv.
type request struct {
	Verb, Key  string
	Old, Value string
}

type reply struct {
	// Value is what the key held before. Since no value is written twice, it chains each write to the one before.
	Value, Error string
}

// operation is a request as its client saw it.
type operation struct {
	Client  int
	Request request
	// Reply is nil while the outcome is unknown. The request may then take effect at any later time, or never.
	Reply        *reply
	Call, Return time.Duration
}

// execute is the specification of one key, which is absent while its value is empty.
func execute(value string, r request) (next string, answer reply) {
	answer.Value = value
	switch {
	case r.Verb == "add" && value != "":
		answer.Error = "already exists"
	case r.Verb == "add" || r.Verb == "set":
		value = r.Value
	case value == "":
		answer.Error = "not found"
	case r.Verb == "cas" && value != r.Old:
		answer.Error = "the value differs"
	case r.Verb == "cas":
		value = r.Value
	case r.Verb == "del":
		value = ""
	}
	return value, answer
}

var model = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		next, want := execute(state.(string), input.(request))
		got := output.(*reply)
		return got == nil || *got == want, next
	},
	DescribeOperation: func(input, output any) string { return fmt.Sprintf("%v -> %v", input, output) },
}

// judge decides whether one key's operations are linearizable.
func judge(operations []operation) (porcupine.CheckResult, porcupine.LinearizationInfo) {
	var timed []porcupine.Operation
	for _, o := range operations {
		if o.Reply == nil {
			if o.Request.Verb == "get" {
				continue
			}
			// Never taking effect is the same as doing so after everything else.
			o.Return = math.MaxInt64
		}
		timed = append(timed, porcupine.Operation{ClientId: o.Client, Input: o.Request, Output: o.Reply, Call: int64(o.Call), Return: int64(o.Return)})
	}
	return porcupine.CheckOperationsVerbose(model, timed, checkTimeout)
}

// history is what all clients have asked and heard. An operation is in it from before it is sent,
// so it can be checked at any moment.
type history struct {
	start time.Time

	mu   sync.Mutex
	keys []*keyHistory
	live [liveKeys]*keyHistory
	// served has, for each client, when the last request that was answered began.
	served            map[int]time.Duration
	answered, unknown int
	lastReply, gap    time.Duration
}

type keyHistory struct {
	name       string
	operations []operation
	unknown    int
	// latest is a guess at the value, which lets a cas succeed.
	latest  string
	checked bool
}

func newHistory() *history { return &history{start: time.Now(), served: map[int]time.Duration{}} }

func (h *history) now() time.Duration { return time.Since(h.start) }

// invent makes a random request on a key in use.
func (h *history) invent(random *rand.Rand) (*keyHistory, request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	slot := &h.live[random.IntN(liveKeys)]
	if k := *slot; k == nil || len(k.operations) >= operationsPerKey || k.unknown >= unknownsPerKey {
		*slot = &keyHistory{name: fmt.Sprint("key", len(h.keys))}
		h.keys = append(h.keys, *slot)
	}
	verbs := []string{"get", "get", "get", "set", "set", "set", "cas", "cas", "cas", "add", "del"}
	r := request{Verb: verbs[random.IntN(len(verbs))], Key: (*slot).name}
	if r.Verb == "cas" {
		r.Old = (*slot).latest
	}
	if r.Verb != "get" && r.Verb != "del" {
		r.Value = fmt.Sprintf("%x", random.Uint64())
	}
	return *slot, r
}

// begin notes a request, and returns the function that takes its reply, or nil when the client gives up.
func (h *history) begin(client int, k *keyHistory, r request) (end func(*reply)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	index := len(k.operations)
	k.operations = append(k.operations, operation{Client: client, Request: r, Call: h.now()})
	return func(answer *reply) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if answer == nil {
			k.unknown++
			h.unknown++
			return
		}
		o := &k.operations[index]
		o.Reply, o.Return = answer, h.now()
		k.latest, _ = execute(answer.Value, r)
		k.checked = false
		h.answered++
		h.served[client] = o.Call
		h.gap, h.lastReply = max(h.gap, o.Return-h.lastReply), o.Return
	}
}

// servedSince counts the clients that have had the answer to a request that began after the moment.
func (h *history) servedSince(moment time.Duration) (clients int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, call := range h.served {
		if call > moment {
			clients++
		}
	}
	return clients
}

// takeGap returns the longest time between two replies since it was last called.
func (h *history) takeGap() (gap time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	gap, h.gap = h.gap, 0
	return gap
}

// check judges each key that has had a reply since its last check, and draws the first that fails in dir.
func (h *history) check(dir string) error {
	var due [][]operation
	h.mu.Lock()
	for _, k := range h.keys {
		if !k.checked && len(k.operations) > 0 {
			due, k.checked = append(due, slices.Clone(k.operations)), true
		}
	}
	h.mu.Unlock()
	for _, operations := range due {
		if result, info := judge(operations); result != porcupine.Ok {
			key := operations[0].Request.Key
			path := filepath.Join(dir, key+".html")
			return errors.Join(fmt.Errorf("the linearizability of %s is %s: see %s", key, result, path), porcupine.VisualizePath(model, info, path))
		}
	}
	return nil
}

// save writes every operation as a line of JSON.
func (h *history) save(path string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var lines []byte
	for _, k := range h.keys {
		for _, o := range k.operations {
			line, err := json.Marshal(o)
			if err != nil {
				return err
			}
			lines = append(append(lines, line...), '\n')
		}
	}
	return os.WriteFile(path, lines, 0o644)
}
