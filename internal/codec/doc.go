// Package codec holds, in its subpackages, the generated codecs for Aeron's
// cluster, archive, mark-file and node-state schemas.
//
// Every message is a struct with the same methods. Append and Decode include
// the message header; AppendBody and DecodeBody leave it out. None allocates,
// given room in the destination and in reused groups. Decoded byte slices
// alias the input. Decoding follows the sender's block length and version:
// unknown fields are skipped, and absent ones get their null value. Enum values
// are not checked, as a newer peer may know more of them.
package codec

//go:generate go run ./gen
