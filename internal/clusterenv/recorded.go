package clusterenv

// RecordedStreams are the streams that a cluster records. Their frames' reserved values mean nothing.
func (w Wiring) RecordedStreams() []int32 {
	return []int32{w.LogStream, w.ServiceSnapshotStream, w.ModuleSnapshotStream}
}
