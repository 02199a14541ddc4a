// Package archive tests Skein's archive client and server against Java's, and against each other.
package archive
