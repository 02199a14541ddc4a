package props

import "slices"

// Class checks a setting with which Java loads a class. It passes if it is unset or names one of the harmless
// classes, whose work is done here anyway. Any other is refused, with the advice in instead.
func (s *Set) Class(name, instead string, harmless ...string) {
	if class := s.String(name, ""); class != "" && !slices.Contains(harmless, class) {
		s.Reject(name, "unset, since a Java class cannot run here: "+instead)
	}
}

// IdleStrategies checks settings that tune threads which only Java has. Agrona's strategies do nothing but wait, so
// they pass. Somebody's own class might do more.
func (s *Set) IdleStrategies(names ...string) {
	harmless := []string{"backoff", "spin", "noop", "yield", "sleep-ns", "sleep-ms", "controllable"}
	for _, kind := range []string{"Backoff", "BusySpin", "NoOp", "Yielding", "Sleeping", "SleepingMillis", "Controllable"} {
		harmless = append(harmless, "org.agrona.concurrent."+kind+"IdleStrategy")
	}
	for _, name := range names {
		s.Class(name, "skein.idle says how the loop waits", harmless...)
	}
}
