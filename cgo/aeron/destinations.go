package aeron

// #include "glue.h"
import "C"

import (
	"context"
	"unsafe"
)

// destinations is what publications and subscriptions share: a C object that can have destinations.
type destinations struct {
	client *Client
	// native is freed by the conductor once the resource has left its table.
	native         unsafe.Pointer
	registrationID int64
	errClosed      error
}

// AddDestination adds a channel to send to or receive from. It needs control-mode=manual.
func (d *destinations) AddDestination(ctx context.Context, channel string) error {
	_, err := d.AddDestinationAsync(channel).Wait(ctx)
	return err
}

// RemoveDestination undoes AddDestination.
func (d *destinations) RemoveDestination(ctx context.Context, channel string) error {
	_, err := d.RemoveDestinationAsync(channel).Wait(ctx)
	return err
}

// AddDestinationAsync is AddDestination without the wait.
func (d *destinations) AddDestinationAsync(channel string) *Pending[struct{}] {
	r := d.change("add destination", true, channel)
	r.discard = func(struct{}) { d.RemoveDestinationAsync(channel) }
	return ask(d.client, r)
}

// RemoveDestinationAsync is RemoveDestination without the wait.
func (d *destinations) RemoveDestinationAsync(channel string) *Pending[struct{}] {
	return ask(d.client, d.change("remove destination", false, channel))
}

func (d *destinations) change(action string, add bool, channel string) request[struct{}] {
	return request[struct{}]{
		what:    describe(action, channel),
		invalid: checkChannel(channel),
		send: func(k *conductor) (C.skein_result, error) {
			if k.resources[d.registrationID] == nil {
				return C.skein_result{}, d.errClosed
			}
			return C.skein_destination(k.native, d.native, C.bool(add), cString(channel)), nil
		},
		adopt: func(*conductor, unsafe.Pointer) struct{} { return struct{}{} },
	}
}
