// Package tool tests the operator's tools, Skein's and Java's, on the members of both.
package tool
