// Package backup tests backup and restore with real processes: Skein's and Java's, in each role.
package backup
