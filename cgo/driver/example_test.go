package driver_test

import (
	"fmt"
	"os"

	"github.com/skein/skein/cgo/driver"
)

// Clients in any process, and in any language, reach this driver through its directory.
func Example() {
	d, err := driver.Start(driver.Config{
		Dir:        fmt.Sprint("/dev/shm/aeron-example-", os.Getpid()),
		Properties: map[string]string{"aeron.term.buffer.length": "1m"},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer d.Close()
	fmt.Println(d.TermLength())
	// Output: 1048576
}
