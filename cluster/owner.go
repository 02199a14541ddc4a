package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/recordinglog"
)

// checkOwner refuses a directory that is in use, before the driver fails with a less helpful cause, and one that is
// another member's, whose log and vote this member would present as its own. What it cannot read is left to the module.
func checkOwner(dir string, id int) error {
	place := markfile.Place{Kind: markfile.ConsensusModule, Dir: dir}
	mark, err := markfile.Read(disk.OS, place)
	if err != nil {
		return nil
	}
	if hold, err := markfile.Hold(disk.OS, place, time.Now()); errors.Is(err, markfile.ErrActive) {
		return err
	} else if err == nil {
		defer hold.Close()
	}
	var header clustermark.MarkFileHeader
	if _, err := header.Decode(mark.Header); err != nil || mark.Kind != place.Kind || header.MemberID < 0 || int(header.MemberID) == id {
		return nil
	}
	// A first start with the wrong id leaves a mark, but nothing to protect.
	if entries, err := recordinglog.Read(disk.OS, dir); err != nil || len(entries) == 0 {
		return nil
	}
	return fmt.Errorf("%s holds the data of member %d, but this is member %d: correct the id or the directory. "+
		"If the data is meant for this member, delete cluster-mark.dat there", dir, header.MemberID, id)
}
