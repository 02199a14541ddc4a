package clusterenv

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/disk"
)

// RetentionName is the module's file on what it may delete, in the cluster directory.
const RetentionName = "skein-retention.json"

// ownerParam stays in a recording's original channel. Archives leave it out of what they ask of the driver.
const ownerParam = "skein-owner"

// Ownership is the part of that file which services read.
type Ownership struct {
	// Owner is random. It marks the snapshots that a member takes, in an archive that may hold others' too.
	Owner string `json:"owner"`
}

// own marks a channel that is about to be recorded, unless the member's mark is unknown.
func (a *Archive) own(recorded string) string {
	if a.Owner == "" {
		if text, err := disk.ReadFile(a.env.Disk, filepath.Join(a.env.Dir, RetentionName)); err == nil {
			_ = json.Unmarshal(text, &a.Ownership) // The module reports damage.
		}
	}
	uri, err := channel.Parse(recorded)
	if err != nil || a.Owner == "" {
		return recorded
	}
	return uri.With(ownerParam, a.mark()).String()
}

// mark differs for a copy of the directory that runs as another cluster on the same archive.
func (a *Archive) mark() string { return fmt.Sprint(a.Owner, "-", a.env.ClusterID) }

// Owns reports that a recording's original channel has this member's mark.
func (a *Archive) Owns(recorded string) bool {
	uri, _ := channel.Parse(recorded) // One that is invalid has no mark.
	return uri.Get(ownerParam) == a.mark()
}
