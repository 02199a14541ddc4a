// Package mixed holds the tests in which Skein's and Java's members, and their parts, run in one cluster.
package mixed
