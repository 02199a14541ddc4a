package clusterenv

import "bytes"

// ExactCommitTag follows a BackupResponse whose commit counter never runs ahead of what is committed, even in
// an election. Eight bytes that differ after each start of the member come next.
// Java reads no further than the message's last field, and sends no such tag.
const ExactCommitTag = "\x00exact-commit\x01"

// needTag follows a Skein backup's query. Java reads no further than the message.
const needTag = "skein-need"

// Need is what a Skein backup adds to its query.
type Need struct {
	// ID tells apart the backups on one host.
	ID uint32
	// From is the first log position that it may yet ask for. Zero asks for whatever there is.
	From int64
}

// Append adds the need to an encoded query.
func (n Need) Append(query []byte) []byte {
	return le.AppendUint64(le.AppendUint32(append(query, needTag...), n.ID), uint64(n.From))
}

// ReadNeed returns the need in what follows a query, or nil.
func ReadNeed(trailer []byte) *Need {
	if rest, found := bytes.CutPrefix(trailer, []byte(needTag)); found && len(rest) >= 12 {
		return &Need{ID: le.Uint32(rest), From: max(int64(le.Uint64(rest[4:])), 0)}
	}
	return nil
}
