package loop

import (
	"fmt"
	"hash/fnv"

	"github.com/skein/skein/cgo/driver"
)

// PrivateDir names an embedded driver's directory after its owner's data. The same name at each start lets
// a process take over what it left in shared memory when it was killed.
func PrivateDir(kind, dataDir string) string {
	name := fnv.New64a()
	name.Write([]byte(dataDir))
	return fmt.Sprintf("%s-%s-%x", driver.DefaultDir(), kind, name.Sum64())
}
