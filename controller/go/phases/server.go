package phases

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	pb "truready.dev/truready/phases/phasesv1"
)

const longestHold = 30 * time.Second

type detail struct {
	pb.UnimplementedPhaseDetailServer
	store *store
}

func (d detail) GetPhases(ctx context.Context, request *pb.GetPhasesRequest) (*pb.GetPhasesResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, longestHold)
	defer cancel()
	return d.store.read(ctx, request.SeenVersion), nil
}

// serve answers for a store, and returns the function that stops it.
func serve(listener net.Listener, s *store) func() {
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, s.health)
	pb.RegisterPhaseDetailServer(server, detail{store: s})
	go server.Serve(listener)
	// Stop does not know of the listener until Serve has begun.
	return func() { server.Stop(); listener.Close() }
}
