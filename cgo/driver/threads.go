package driver

// #include "hook.h"
import "C"

import (
	"strings"

	"github.com/skein/skein/internal/props"
)

var affinityNames = []string{"aeron.conductor.cpu.affinity", "aeron.receiver.cpu.affinity", "aeron.sender.cpu.affinity"}

// javaIdleStrategies gives the C driver's names for Agrona's classes.
var javaIdleStrategies = map[string]string{
	"BackoffIdleStrategy": "backoff", "BusySpinIdleStrategy": "spin", "NoOpIdleStrategy": "noop",
	"YieldingIdleStrategy": "yield", "SleepingIdleStrategy": "sleep-ns", "SleepingMillisIdleStrategy": "sleep-ms",
}

// threadNames returns the settings of which any one asks for Aeron's own threads in place of Skein's loop.
func threadNames() []string { return namesOf(threadSettings(blank())) }

func threadSettings(n *native) []setting {
	c := n.context
	list := []setting{
		choice("aeron.threading.mode", &c.threading_mode, map[string]C.aeron_threading_mode_t{
			"DEDICATED": C.AERON_THREADING_MODE_DEDICATED, "SHARED_NETWORK": C.AERON_THREADING_MODE_SHARED_NETWORK,
			"SHARED": C.AERON_THREADING_MODE_SHARED,
			// With no caller to invoke it, the nearest thing is one thread.
			"INVOKER": C.AERON_THREADING_MODE_SHARED,
		}),
		number(affinityNames[0], &c.conductor_cpu_affinity_no, -1, 255),
		number(affinityNames[1], &c.receiver_cpu_affinity_no, -1, 255),
		number(affinityNames[2], &c.sender_cpu_affinity_no, -1, 255),
	}
	// Arguments come first, because setting a strategy reads them.
	idle := func(agent string, setArguments, setStrategy func(*C.char) C.int) {
		name := "aeron." + agent + ".idle.strategy"
		list = append(list,
			custom(name+".init.args", func(set *props.Set, name string) { setArguments(n.cString(set.String(name, ""))) }),
			custom(name, func(set *props.Set, name string) {
				strategy := set.String(name, "")
				if alias, ok := javaIdleStrategies[strings.TrimPrefix(strategy, "org.agrona.concurrent.")]; ok {
					strategy = alias
				}
				if strategy == "sleep-ms" { // which the C driver lacks
					strategy = "sleep-ns"
					setArguments(n.cString(set.String(name+".init.args", "1ms")))
				}
				if setStrategy(n.cString(strategy)) < 0 {
					C.aeron_err_clear()
					set.Reject(name, "backoff, yield, spin, noop, sleep-ns or sleep-ms, with "+name+".init.args to suit")
				}
			}))
	}
	idle("conductor",
		func(s *C.char) C.int { return C.aeron_driver_context_set_conductor_idle_strategy_init_args(c, s) },
		func(s *C.char) C.int { return C.aeron_driver_context_set_conductor_idle_strategy(c, s) })
	idle("sender",
		func(s *C.char) C.int { return C.aeron_driver_context_set_sender_idle_strategy_init_args(c, s) },
		func(s *C.char) C.int { return C.aeron_driver_context_set_sender_idle_strategy(c, s) })
	idle("receiver",
		func(s *C.char) C.int { return C.aeron_driver_context_set_receiver_idle_strategy_init_args(c, s) },
		func(s *C.char) C.int { return C.aeron_driver_context_set_receiver_idle_strategy(c, s) })
	idle("sharednetwork",
		func(s *C.char) C.int { return C.aeron_driver_context_set_sharednetwork_idle_strategy_init_args(c, s) },
		func(s *C.char) C.int { return C.aeron_driver_context_set_sharednetwork_idle_strategy(c, s) })
	idle("shared",
		func(s *C.char) C.int { return C.aeron_driver_context_set_shared_idle_strategy_init_args(c, s) },
		func(s *C.char) C.int { return C.aeron_driver_context_set_shared_idle_strategy(c, s) })
	return list
}
