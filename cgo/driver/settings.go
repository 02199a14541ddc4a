package driver

// #include "hook.h"
// #include "aeron_congestion_control.h"
// #include "aeron_flow_control.h"
// #include "aeron_termination_validator.h"
// #include "util/aeron_parse_util.h"
import "C"

import (
	"math"
	"slices"
	"time"

	"github.com/skein/skein/internal/props"
)

const (
	propDir              = "aeron.dir"
	propDeleteOnShutdown = "aeron.dir.delete.on.shutdown"
	propDriverTimeout    = "aeron.driver.timeout"
	propOffload          = "skein.driver.offload"
	propMaxImageTerm     = "skein.driver.max.image.term.length"
	propMTU              = "aeron.mtu.length"
	propTermLength       = "aeron.term.buffer.length"
	propIPCTermLength    = "aeron.ipc.term.buffer.length"
	propRcvbuf           = "aeron.socket.so_rcvbuf"
	propSndbuf           = "aeron.socket.so_sndbuf"
	propWindow           = "aeron.rcv.initial.window.length"
	propTimerInterval    = "aeron.timer.interval"
	propClientLiveness   = "aeron.client.liveness.timeout"
	propUnblockTimeout   = "aeron.publication.unblock.timeout"
	propMessagesPerSend  = "aeron.network.publication.max.messages.per.send"
	propSenderVector     = "aeron.sender.io.vector.capacity"
)

// PropertyNames returns the names that [Config.Properties] takes.
func PropertyNames() []string {
	// A dead driver's directory is always replaced and a live one's never, so the last two change nothing.
	names := []string{propDir, propDeleteOnShutdown, propDriverTimeout, propOffload, propMaxImageTerm, "aeron.dir.delete.on.start", "aeron.dir.warn.if.exists"}
	names = append(names, namesOf(settings(blank()))...)
	slices.Sort(names)
	return names
}

func driverTimeout(set *props.Set) time.Duration {
	return time.Duration(set.Int(propDriverTimeout, 10_000, 0, math.MaxInt32)) * time.Millisecond
}

// ClientTimeout is aeron.driver.timeout: how long a client should let this driver stay silent.
func (c Config) ClientTimeout() (time.Duration, error) {
	set := props.OverEnvironment(c.Properties)
	return driverTimeout(set), set.Err()
}

// A setting checks one property and stores it in the driver's context. Aeron's setters do no more than store,
// and its reader of variables would silently replace a bad value.
type setting struct {
	name  string
	apply func(*props.Set)
}

func namesOf(list []setting) []string {
	names := make([]string, len(list))
	for i, s := range list {
		names[i] = s.name
	}
	return names
}

// blank serves to list settings without applying them.
func blank() *native { return &native{context: new(C.aeron_driver_context_t)} }

func settings(n *native) []setting {
	return slices.Concat(storageSettings(n.context), streamSettings(n.context), timeSettings(n.context),
		networkSettings(n), resolverSettings(n), threadSettings(n), classSettings())
}

func (n *native) apply(set *props.Set) {
	for _, s := range settings(n) {
		if set.Has(s.name) {
			s.apply(set)
		}
	}
}

func storageSettings(c *C.aeron_driver_context_t) []setting {
	return []setting{
		powerOfTwo(propTermLength, &c.term_buffer_length, minTermLength, 1<<30),
		powerOfTwo(propIPCTermLength, &c.ipc_term_buffer_length, minTermLength, 1<<30),
		powerOfTwo("aeron.file.page.size", &c.file_page_size, 4*kib, 1<<30),
		flag("aeron.term.buffer.sparse.file", &c.term_buffer_sparse_file),
		flag("aeron.perform.storage.checks", &c.perform_storage_checks),
		size("aeron.low.file.store.warning.threshold", &c.low_file_store_warning_threshold, 0, math.MaxInt64),
		size("aeron.conductor.buffer.length", &c.to_driver_buffer_length, C.AERON_TO_CONDUCTOR_BUFFER_LENGTH_DEFAULT, math.MaxInt32),
		size("aeron.clients.buffer.length", &c.to_clients_buffer_length, C.AERON_TO_CLIENTS_BUFFER_LENGTH_DEFAULT, math.MaxInt32),
		size("aeron.counters.buffer.length", &c.counters_values_buffer_length, mib, C.AERON_COUNTERS_VALUES_BUFFER_LENGTH_MAX),
		size("aeron.error.buffer.length", &c.error_buffer_length, C.AERON_ERROR_BUFFER_LENGTH_DEFAULT, math.MaxInt32),
		size("aeron.loss.report.buffer.length", &c.loss_report_length, kib, math.MaxInt32),
		number("aeron.driver.resource.free.limit", &c.resource_free_limit, 1, math.MaxInt32),
		flag("aeron.print.configuration", &c.print_configuration_on_start),
	}
}

func streamSettings(c *C.aeron_driver_context_t) []setting {
	return []setting{
		mtu(propMTU, &c.mtu_length),
		mtu("aeron.ipc.mtu.length", &c.ipc_mtu_length),
		size("aeron.publication.term.window.length", &c.publication_window_length, 0, 1<<30),
		size("aeron.ipc.publication.term.window.length", &c.ipc_publication_window_length, 0, 1<<30),
		flag("aeron.spies.simulate.connection", &c.spies_simulate_connection),
		flag("aeron.reliable.stream", &c.reliable_stream),
		flag("aeron.tether.subscriptions", &c.tether_subscriptions),
		flag("aeron.rejoin.stream", &c.rejoin_stream),
		flag("aeron.enable.experimental.features", &c.enable_experimental_features),
		number("aeron.publication.reserved.session.id.low", &c.publication_reserved_session_id_low, math.MinInt32, math.MaxInt32),
		number("aeron.publication.reserved.session.id.high", &c.publication_reserved_session_id_high, math.MinInt32, math.MaxInt32),
		number("aeron.driver.stream.session.limit", &c.stream_session_limit, 1, math.MaxInt32),
		number("aeron.flow.control.group.tag", &c.flow_control.group_tag, math.MinInt64, math.MaxInt64),
		number("aeron.flow.control.group.min.size", &c.flow_control.group_min_size, 0, math.MaxInt32),
		number("aeron.unicast.flow.control.rrwm", &c.unicast_flow_control_rrwm, 1, math.MaxInt32),
		number("aeron.multicast.flow.control.rrwm", &c.multicast_flow_control_rrwm, 1, math.MaxInt32),
		custom("aeron.receiver.group.tag", func(set *props.Set, name string) {
			C.aeron_driver_context_set_receiver_group_tag(c, true, C.int64_t(set.Int(name, 0, math.MinInt64, math.MaxInt64)))
		}),
		choice("aeron.receiver.group.consideration", &c.receiver_group_consideration, map[string]C.aeron_inferable_boolean_t{
			"FORCE_FALSE": C.AERON_FORCE_FALSE, "FORCE_TRUE": C.AERON_FORCE_TRUE, "INFER": C.AERON_INFER,
		}),
	}
}

func timeSettings(c *C.aeron_driver_context_t) []setting {
	const us = time.Microsecond
	return []setting{
		duration(propClientLiveness, &c.client_liveness_timeout_ns, us),
		duration("aeron.image.liveness.timeout", &c.image_liveness_timeout_ns, us),
		duration("aeron.publication.linger.timeout", &c.publication_linger_timeout_ns, us),
		duration(propUnblockTimeout, &c.publication_unblock_timeout_ns, us),
		duration("aeron.publication.connection.timeout", &c.publication_connection_timeout_ns, us),
		duration("aeron.rcv.status.message.timeout", &c.status_message_timeout_ns, us),
		duration(propTimerInterval, &c.timer_interval_ns, us),
		duration("aeron.counters.free.to.reuse.timeout", &c.counter_free_to_reuse_ns, 0),
		duration("aeron.untethered.window.limit.timeout", &c.untethered_window_limit_timeout_ns, 0),
		duration("aeron.untethered.linger.timeout", &c.untethered_linger_timeout_ns, 0),
		duration("aeron.untethered.resting.timeout", &c.untethered_resting_timeout_ns, 0),
		duration("aeron.flow.control.receiver.timeout", &c.flow_control.receiver_timeout_ns, 0),
		duration("aeron.retransmit.unicast.delay", &c.retransmit_unicast_delay_ns, 0),
		duration("aeron.retransmit.unicast.linger", &c.retransmit_unicast_linger_ns, us),
		duration("aeron.nak.unicast.delay", &c.nak_unicast_delay_ns, us),
		duration("aeron.nak.multicast.max.backoff", &c.nak_multicast_max_backoff_ns, us),
		duration("aeron.driver.conductor.cycle.threshold", &c.conductor_duty_cycle_stall_tracker.cycle_threshold_ns, 0),
		duration("aeron.driver.sender.cycle.threshold", &c.sender_duty_cycle_stall_tracker.cycle_threshold_ns, 0),
		duration("aeron.driver.receiver.cycle.threshold", &c.receiver_duty_cycle_stall_tracker.cycle_threshold_ns, 0),
	}
}

func networkSettings(n *native) []setting {
	c := n.context
	flowControl := func(name string, supplier *C.aeron_flow_control_strategy_supplier_func_t) setting {
		return loaded(n, name, "unicast_max, multicast_max, multicast_min or multicast_tagged", func(value *C.char) bool {
			*supplier = C.aeron_flow_control_strategy_supplier_load(value)
			return *supplier != nil
		})
	}
	portRange := func(name string, manager *C.aeron_wildcard_port_manager_t) setting {
		return loaded(n, name, `two ports, such as "20000 20100"`, func(value *C.char) bool {
			var low, high C.uint16_t
			if C.aeron_parse_port_range(value, &low, &high) < 0 {
				return false
			}
			C.aeron_wildcard_port_manager_set_range(manager, low, high)
			return true
		})
	}
	return []setting{
		size(propRcvbuf, &c.socket_rcvbuf, 0, 1<<30),
		size(propSndbuf, &c.socket_sndbuf, 0, 1<<30),
		size(propWindow, &c.initial_window_length, 256, 1<<30),
		number("aeron.socket.multicast.ttl", &c.multicast_ttl, 0, math.MaxUint8),
		number("aeron.socket.tos", &c.socket_tos, -1, math.MaxUint8),
		flag("aeron.driver.connect", &c.connect_enabled),
		number(propMessagesPerSend, &c.network_publication_max_messages_per_send, 1, C.AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND),
		number(propSenderVector, &c.sender_io_vector_capacity, 1, C.AERON_DRIVER_SENDER_IO_VECTOR_LENGTH_MAX),
		number("aeron.receiver.io.vector.capacity", &c.receiver_io_vector_capacity, 1, C.AERON_DRIVER_RECEIVER_IO_VECTOR_LENGTH_MAX),
		number("aeron.udp.channel.transport.poller.socket.poll.limit", &c.udp_channel_transport_poller_socket_poll_limit, 1, 16),
		number("aeron.send.to.status.poll.ratio", &c.send_to_sm_poll_ratio, 1, math.MaxInt32),
		number("aeron.nak.multicast.group.size", &c.nak_multicast_group_size, 1, math.MaxInt32),
		number("aeron.nak.unicast.retry.delay.ratio", &c.nak_unicast_retry_delay_ratio, 1, math.MaxInt32),
		number("aeron.max.resend", &c.max_resend, 1, C.AERON_RETRANSMIT_HANDLER_MAX_RESEND_MAX),
		portRange("aeron.sender.wildcard.port.range", &c.sender_wildcard_port_manager),
		portRange("aeron.receiver.wildcard.port.range", &c.receiver_wildcard_port_manager),
		flowControl("aeron.unicast.FlowControl.supplier", &c.unicast_flow_control_supplier_func),
		flowControl("aeron.multicast.FlowControl.supplier", &c.multicast_flow_control_supplier_func),
		loaded(n, "aeron.CongestionControl.supplier", "default, static or cubic", func(value *C.char) bool {
			c.congestion_control_supplier_func = C.aeron_congestion_control_strategy_supplier_load(value)
			return c.congestion_control_supplier_func != nil
		}),
		loaded(n, "aeron.driver.termination.validator", "allow or deny", func(value *C.char) bool {
			c.termination_validator_func = C.aeron_driver_termination_validator_load(value)
			return c.termination_validator_func != nil
		}),
	}
}

func resolverSettings(n *native) []setting {
	c := n.context
	return []setting{
		text(n, "aeron.driver.resolver.name", &c.resolver_name),
		custom("aeron.driver.resolver.interface", func(set *props.Set, name string) {
			if c.resolver_interface = n.cString(set.String(name, "")); c.resolver_name == nil {
				set.Reject(name, "given together with aeron.driver.resolver.name")
			}
		}),
		text(n, "aeron.driver.resolver.bootstrap.neighbor", &c.resolver_bootstrap_neighbor),
		text(n, "aeron.name.resolver.init.args", &c.name_resolver_init_args),
		loaded(n, "aeron.name.resolver.supplier", "default, driver or csv_table", func(value *C.char) bool {
			c.name_resolver_supplier_func = C.aeron_name_resolver_supplier_load(value)
			return c.name_resolver_supplier_func != nil
		}),
		duration("aeron.driver.reresolution.check.interval", &c.re_resolution_check_interval_ns, 0),
		duration("aeron.name.resolver.threshold", &c.name_resolver_time_stall_tracker.cycle_threshold_ns, 0),
	}
}
