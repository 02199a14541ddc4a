package driver

import "github.com/skein/skein/internal/props"

// classSettings are those with which only Java's driver loads a class. Java's own default passes, and no other.
func classSettings() []setting {
	only := func(name, class, instead string) setting {
		return custom(name, func(set *props.Set, name string) { set.Class(name, instead, "io.aeron.driver."+class) })
	}
	const fixedEndpoints = "channel endpoints cannot be replaced"
	return []setting{
		only("aeron.SendChannelEndpoint.supplier", "DefaultSendChannelEndpointSupplier", fixedEndpoints),
		only("aeron.ReceiveChannelEndpoint.supplier", "DefaultReceiveChannelEndpointSupplier", fixedEndpoints),
		only("aeron.unicast.flow.control.strategy", "UnicastFlowControl", "use aeron.unicast.FlowControl.supplier"),
		only("aeron.multicast.flow.control.strategy", "MaxMulticastFlowControl", "use aeron.multicast.FlowControl.supplier"),
	}
}
