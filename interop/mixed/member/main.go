// Command member runs the tally service.
package main

import (
	"os"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/interop/mixed/tally"
)

func main() {
	os.Exit(cluster.Main(cluster.Config{Service: &tally.Service{Out: os.Stdout}}))
}
