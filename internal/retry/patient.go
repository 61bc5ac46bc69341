package retry

import (
	"context"

	"google.golang.org/grpc"
)

// Patient returns a connection that waits by Propagation for the resources that were made through it, as Conn does,
// and repeats nothing else. It is for a caller that has its own rule for outages.
func Patient(next grpc.ClientConnInterface) grpc.ClientConnInterface {
	return patient{next, &newResources{names: map[string]newResource{}}}
}

type patient conn

func (c patient) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return Propagation.Do(ctx, func(err error) bool { return c.made.explain(method, request, err) }, func() error {
		err := c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
		c.made.note(method, request, reply, err)
		return err
	})
}
