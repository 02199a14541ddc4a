package driver

// #include "hook.h"
// #include "aeron_cnc_file_descriptor.h"
import "C"

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// awaitDeath returns once the driver of a cnc file is known to be dead, or fails with ErrDirInUse. It is for
// aeronmd and Java's driver, which take no lock. Only if its clients outlive it does the answer have to wait,
// for up to the timeout after its last heartbeat.
func awaitDeath(path string, timeout time.Duration) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()

	pid, first := readPulse(file)
	// The deadline also covers a file that is still blank, and a heartbeat from the future.
	deadline := time.Now().Add(timeout)
	for ; !isOnlyUser(file); time.Sleep(retryPause) {
		_, heartbeat := readPulse(file)
		switch {
		case heartbeat == C.AERON_NULL_VALUE: // a clean shutdown
			return nil
		case heartbeat != first || hasMapped(pid, path): // a paused driver has no heartbeat, yet lives
			return ErrDirInUse
		case time.Now().After(deadline), heartbeat > 0 && time.Since(time.UnixMilli(heartbeat)) > timeout:
			return nil
		}
	}
	return nil
}

// isOnlyUser reports that nothing else has the file open or mapped, in any container:
// only then does the kernel grant a write lease.
func isOnlyUser(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	return err == nil
}

func hasMapped(pid int64, path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	// Another user's process hides its mappings, and may well be the driver.
	return errors.Is(err, fs.ErrPermission) || bytes.Contains(mappings, []byte(resolved+"\n"))
}

// readPulse returns a driver's process id and last heartbeat, or zeros where the file has none yet.
func readPulse(file *os.File) (pid, heartbeatMillis int64) {
	var metadata C.aeron_cnc_metadata_t
	var trailer C.aeron_rb_descriptor_t
	read := func(offset int64) int64 {
		var field [8]byte
		_, _ = file.ReadAt(field[:], offset) // a short file reads as zeros
		return int64(binary.LittleEndian.Uint64(field[:]))
	}
	commandsLength := int32(read(int64(unsafe.Offsetof(metadata.to_driver_buffer_length))))
	trailerOffset := C.AERON_CNC_VERSION_AND_META_DATA_LENGTH + int64(commandsLength) - int64(unsafe.Sizeof(trailer))
	return read(int64(unsafe.Offsetof(metadata.pid))), read(trailerOffset + int64(unsafe.Offsetof(trailer.consumer_heartbeat)))
}
