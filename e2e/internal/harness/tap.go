package harness

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"path"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Tap forwards gRPC calls to any Pub/Sub server until stop, and returns the variable that points a process at it.
// It calls see with a call's method, such as Seek, and its first request, once the server has answered without an
// error and before the caller hears of it. See may be called from several goroutines.
func Tap(t testing.TB, target string, see func(method string, request []byte)) (env string, stop func()) {
	t.Helper()
	upstream, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	must(t, err, "connect the tap")
	listener, err := net.Listen("tcp", loopback(0))
	must(t, err, "listen for the tap")
	server := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 1, PermitWithoutStream: true}),
		grpc.UnknownServiceHandler(func(_ any, caller grpc.ServerStream) error { return forward(caller, upstream, see) }))
	go func() { _ = server.Serve(listener) }() // returns once it is stopped
	stop = func() {
		server.Stop()
		upstream.Close()
	}
	t.Cleanup(stop)
	return "PUBSUB_EMULATOR_HOST=" + listener.Addr().String(), stop
}

// forward relays one call. An Empty keeps the fields that it does not know, so it carries any message.
func forward(caller grpc.ServerStream, upstream *grpc.ClientConn, see func(string, []byte)) error {
	method, _ := grpc.MethodFromServerStream(caller)
	ctx, cancel := context.WithCancel(caller.Context())
	defer cancel()
	var first emptypb.Empty
	if err := caller.RecvMsg(&first); err != nil {
		return err
	}
	server, err := upstream.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	go func() {
		for request := &first; server.SendMsg(request) == nil; {
			request = &emptypb.Empty{}
			if caller.RecvMsg(request) != nil {
				_ = server.CloseSend() // never fails
				return
			}
		}
	}()
	answered := sync.OnceFunc(func() { see(path.Base(method), first.ProtoReflect().GetUnknown()) })
	for {
		var reply emptypb.Empty
		if err := server.RecvMsg(&reply); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answered()
		if err := caller.SendMsg(&reply); err != nil {
			return err
		}
	}
}
