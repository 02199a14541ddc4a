package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"github.com/skein/skein/cluster/client"
)

const clientUsage = `Client: kv get KEY | set KEY VALUE | add KEY VALUE | cas KEY OLD NEW | del KEY
           [--ingress 0=HOST:PORT,...] [--ttl 30s] [--timeout 30s]
        add sets a key only if it is absent, and cas only if it holds OLD.`

// operands says how many words follow each verb.
var operands = map[string]int{"get": 1, "del": 1, "set": 2, "add": 2, "cas": 3}

func runClient(args []string) error {
	flags := pflag.NewFlagSet("kv", pflag.ExitOnError)
	ingress := flags.String("ingress", "0=localhost:20000", "the members' ingress endpoints")
	ttl := flags.Duration("ttl", 0, "how long the new value lives (default for ever)")
	timeout := flags.Duration("timeout", 30*time.Second, "how long to wait for the cluster")
	_ = flags.Parse(args) // It exits on an error.
	words := flags.Args()
	if len(words) != 1+operands[words[0]] {
		return fmt.Errorf("%s takes %d arguments\n%s", words[0], operands[words[0]], clientUsage)
	}
	if !utf8.ValidString(strings.Join(words, " ")) {
		return errors.New("keys and values must be UTF-8")
	}
	r := request{Verb: words[0], Key: words[1], TTL: *ttl}
	switch len(words) {
	case 3:
		r.Value = words[2]
	case 4:
		r.Old, r.Value = words[2], words[3]
	}

	ctx, cancel := context.WithTimeout(context.Background(), *timeout)
	defer cancel()
	answer, err := call(ctx, *ingress, r)
	switch {
	case err != nil:
		return err
	case answer.Error != "":
		return fmt.Errorf("%q: %s", r.Key, answer.Error)
	case r.Verb == "get":
		fmt.Println(answer.Value)
	}
	return nil
}

func call(ctx context.Context, ingress string, r request) (reply, error) {
	c, err := client.Connect(ctx, client.Config{Endpoints: ingress, Reconnect: true})
	if err != nil {
		return reply{}, fmt.Errorf("connect to %s: %w", ingress, err)
	}
	defer c.Close()
	welcome, err := ask(ctx, c, request{Verb: "hello"})
	if err != nil {
		return reply{}, err
	}
	r.Client, r.Number = welcome.Client, 1
	answer, err := ask(ctx, c, r)
	if err == nil && answer.Error == forgotten {
		err = errors.New(forgotten)
	}
	if err != nil {
		return answer, fmt.Errorf("the request may or may not have been applied: %w", err)
	}
	return answer, nil
}

// ask sends r until it is answered, through leader changes and restarts. That is safe because the store runs a
// numbered request only once.
func ask(ctx context.Context, c *client.Client, r request) (answer reply, err error) {
	data, err := json.Marshal(r)
	if err != nil {
		return answer, err
	}
	for again := true; again; again = errors.Is(err, client.ErrOutcomeUnknown) {
		// The answers to repeats of earlier requests are skipped.
		for err = c.Send(ctx, data); err == nil; {
			var message client.Message
			if message, err = c.Receive(ctx, nil); err == nil {
				err = json.Unmarshal(message.Data, &answer)
			}
			if err == nil && answer.Number == r.Number {
				return answer, nil
			}
		}
	}
	return answer, err
}
