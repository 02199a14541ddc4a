// Command kv is a replicated key-value store with compare-and-set and expiry. It runs one member:
//
//	kv --id 0 --dir data --members 0,localhost:20000,localhost:20001,localhost:20002,localhost:20003,localhost:20004
//
// or, given a verb, one request:
//
//	kv set colour red --ttl 1m --ingress 0=localhost:20000
//	kv cas colour red blue
//	kv get colour
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/skein/skein/cluster"
)

func main() {
	first := ""
	if len(os.Args) > 1 {
		first = os.Args[1]
	}
	if _, isVerb := operands[first]; isVerb {
		if err := runClient(os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, "kv:", err)
			os.Exit(1)
		}
		return
	}
	if first == "" || strings.TrimLeft(first, "-") == "help" || first == "-h" {
		fmt.Println(clientUsage)
		os.Args = []string{os.Args[0], "--help"}
	}
	os.Exit(cluster.Main(cluster.Config{Service: newStore()}))
}
