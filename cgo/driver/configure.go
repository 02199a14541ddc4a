package driver

// #include "hook.h"
import "C"

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/skein/skein/internal/props"
)

// configure fills the context: Skein's defaults, then the user's settings, then what follows from both.
func (n *native) configure(cfg Config, set *props.Set, machine host) error {
	c := n.context
	if !cfg.Stock {
		setDefaults(c, machine)
	}
	n.apply(set)
	offload := set.Bool(propOffload, true)
	n.hook.max_image_term_length = C.int32_t(set.PowerOfTwo(propMaxImageTerm, max(javaLogTermLength, int64(c.term_buffer_length)), minTermLength, 1<<30))
	if !cfg.Stock {
		fitSocketBuffers(c, set, machine, cfg.Logger)
		fitBatches(c, set)
	}
	checkConsistency(c, set, machine)
	if err := set.Err(); err != nil {
		return err
	}

	C.skein_note_termination(n.hook, c)
	threadSetting := slices.IndexFunc(threadNames(), set.Has)
	if !cfg.Stock {
		n.hook.offload = C.bool(offload)
		C.skein_install_transport(n.hook, c)
		if !c.term_buffer_sparse_file {
			C.skein_allocate_logs(c)
		}
		if cfg.Invoked && threadSetting >= 0 {
			cfg.Logger.Warn("setting is ignored, since the media driver runs on the member's loop", "name", threadNames()[threadSetting])
		}
		if cfg.Invoked || threadSetting < 0 {
			return n.configureLoop(set)
		}
	}
	if slices.ContainsFunc(affinityNames, set.Has) {
		return check(C.skein_apply_affinity(c))
	}
	return nil
}

func setDefaults(c *C.aeron_driver_context_t, machine host) {
	c.term_buffer_length = C.size_t(machine.termLength())
	c.ipc_term_buffer_length = c.term_buffer_length
	c.term_buffer_sparse_file = false
	c.low_file_store_warning_threshold = C.uint64_t(6 * machine.termLength()) // the last two log buffers
	c.counters_values_buffer_length = 2 * mib
	if machine.isCramped() {
		c.counters_values_buffer_length = C.AERON_COUNTERS_VALUES_BUFFER_LENGTH_MIN
		c.loss_report_length = 64 * kib
	}
	c.receiver_io_vector_capacity = 16
	c.max_resend = C.AERON_RETRANSMIT_HANDLER_MAX_RESEND_MAX // one lost run of a sorted batch leaves dozens of gaps
	// A stream takes several ticks to close, and an election waits for that.
	c.timer_interval_ns = C.uint64_t(100 * time.Millisecond)
}

// fitSocketBuffers asks for no more than the kernel grants, and keeps the window within that.
func fitSocketBuffers(c *C.aeron_driver_context_t, set *props.Set, machine host, log *slog.Logger) {
	wanted := int64(wantedSocketBuffer)
	if set.Has(propWindow) {
		wanted = max(wanted, 2*int64(c.initial_window_length))
	}
	fit := func(buffer *C.size_t, name string, limit int64, sysctl string) {
		if !set.Has(name) {
			*buffer = C.size_t(min(wanted, limit))
		} else if int64(*buffer) > limit {
			log.Warn("socket buffer is cut to the kernel's limit", "name", name, "wanted", int64(*buffer), "granted", limit, "raise", sysctl)
			*buffer = C.size_t(limit)
		}
	}
	fit(&c.socket_rcvbuf, propRcvbuf, machine.maxRcvbuf, "net.core.rmem_max")
	fit(&c.socket_sndbuf, propSndbuf, machine.maxSndbuf, "net.core.wmem_max")
	if !set.Has(propWindow) {
		c.initial_window_length = C.size_t(window(receiveBuffer(c), int64(c.term_buffer_length)))
	}
	if !set.Has(propRcvbuf) && machine.maxRcvbuf < wanted {
		log.Info("net.core.rmem_max limits throughput", "limit", machine.maxRcvbuf, "wanted", wanted)
	}
}

// receiveBuffer resolves zero, which stands for the system's default.
func receiveBuffer(c *C.aeron_driver_context_t) int64 {
	if c.socket_rcvbuf == 0 {
		return int64(c.os_buffer_lengths.default_so_rcvbuf)
	}
	return int64(c.socket_rcvbuf)
}

// fitBatches makes a full send a whole number of full offloaded runs.
func fitBatches(c *C.aeron_driver_context_t, set *props.Set) {
	const most = C.AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND
	if !set.Has(propMessagesPerSend) {
		perRun := min(max(C.SKEIN_MAX_SEGMENTED_BYTES/c.mtu_length, 1), C.SKEIN_MAX_SEGMENTS)
		c.network_publication_max_messages_per_send = C.uint32_t(most / perRun * perRun)
	}
	if set.Has(propSenderVector) && !set.Has(propMessagesPerSend) {
		c.network_publication_max_messages_per_send = min(c.network_publication_max_messages_per_send, c.sender_io_vector_capacity)
	} else if !set.Has(propSenderVector) {
		c.sender_io_vector_capacity = most
	}
}

// checkConsistency refuses by name what Aeron would refuse in its own terms, or only once a stream is added.
func checkConsistency(c *C.aeron_driver_context_t, set *props.Set, machine host) {
	// Aeron compares the window with the doubled size that Linux reports.
	if limit := min(receiveBuffer(c), 2*machine.maxRcvbuf); int64(c.initial_window_length) > limit && set.Has(propWindow) {
		set.Reject(propWindow, fmt.Sprintf("at most the socket's receive buffer of %s: raise %s and the sysctl net.core.rmem_max",
			props.FormatSize(limit), propRcvbuf))
	}
	if c.mtu_length > c.initial_window_length {
		for _, name := range []string{propWindow, propRcvbuf} {
			if set.Has(name) {
				set.Reject(name, fmt.Sprintf("at least %s, which is %d", propMTU, c.mtu_length))
			}
		}
	}
	ordered := func(shorter, longer string, low, high C.uint64_t) {
		if low >= high && set.Has(shorter) {
			set.Reject(shorter, fmt.Sprintf("less than %s, which is %v", longer, time.Duration(high)))
		} else if low >= high && set.Has(longer) {
			set.Reject(longer, fmt.Sprintf("more than %s, which is %v", shorter, time.Duration(low)))
		}
	}
	ordered(propTimerInterval, propClientLiveness, c.timer_interval_ns, c.client_liveness_timeout_ns)
	ordered(propClientLiveness, propUnblockTimeout, c.client_liveness_timeout_ns, c.publication_unblock_timeout_ns)
	for name, length := range map[string]C.size_t{propTermLength: c.term_buffer_length, propIPCTermLength: c.ipc_term_buffer_length} {
		if set.Has(name) && 3*int64(length) > machine.storage {
			set.Reject(name, fmt.Sprintf("under a third of the %s that aeron.dir's file system holds", props.FormatSize(machine.storage)))
		}
	}
}

func (n *native) configureLoop(set *props.Set) error {
	c := n.context
	n.hook.batch = C.SKEIN_MAX_BATCH
	if set.Has(propMessagesPerSend) || set.Has(propSenderVector) {
		n.hook.batch = C.int(c.network_publication_max_messages_per_send)
	}
	c.threading_mode = C.AERON_THREADING_MODE_DEDICATED
	// Looking for status messages and commands costs no system call on the loop, so do it every time.
	c.send_to_sm_poll_ratio, c.receiver_poll_to_slow_work_ratio = 1, 1

	// A tenth of the interval between heartbeats, which is fixed.
	sleep := min(C.uint64_t(10*time.Millisecond), c.status_message_timeout_ns/4, c.timer_interval_ns/4)
	if c.retransmit_unicast_delay_ns > 0 {
		sleep = min(sleep, max(c.retransmit_unicast_delay_ns, C.uint64_t(time.Millisecond)))
	}
	n.hook.max_sleep_ns = C.int64_t(sleep)
	return check(C.skein_open_poller(n.hook))
}
