// Package backup keeps a copy of a cluster's committed log and snapshots, checks it, and restores from it.
// The cluster's members may be Skein's or Java's, before and after.
//
// [Start] runs a backup, [Verify] reads one without a cluster, and [Restore] turns one into members' directories.
package backup
