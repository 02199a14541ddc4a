package clusterenv

// ExactCommitTag follows a BackupResponse whose commit counter never runs ahead of what is committed, even in
// an election. Eight bytes that differ after each start of the member come next.
// Java reads no further than the message's last field, and sends no such tag.
const ExactCommitTag = "\x00exact-commit\x01"
