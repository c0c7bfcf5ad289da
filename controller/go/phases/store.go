package phases

import (
	"context"
	"errors"
	"fmt"
	"math/rand"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "truready.dev/truready/phases/phasesv1"
)

// The sidecar shows less. It masks first, and a cut could hide what marks a secret.
const longestMessage = 4000

// store holds each phase's state, and keeps the health server in step with it.
type store struct {
	health *health.Server

	mu       sync.Mutex
	state    *pb.GetPhasesResponse
	received uint64        // the newest version that the sidecar has confirmed
	noReader bool          // a flush has waited in vain, and nobody has called since
	changed  chan struct{} // closed and replaced at each change
}

func newStore() *store {
	return &store{
		health:  health.NewServer(),
		state:   &pb.GetPhasesResponse{ProcessId: strconv.FormatUint(rand.Uint64(), 36), Version: 1},
		changed: make(chan struct{}),
	}
}

func (s *store) declare(names []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, name := range names {
		if name == "" {
			return errors.New("a phase needs a name")
		}
		if s.find(name) != nil || slices.Contains(names[:i], name) {
			return fmt.Errorf("the phase %q is declared twice", name)
		}
	}
	for _, name := range names {
		s.state.Phases = append(s.state.Phases, &pb.Phase{Name: name, State: pb.Phase_STATE_PENDING})
		s.health.SetServingStatus(name, healthpb.HealthCheckResponse_NOT_SERVING)
		s.state.Version++
	}
	s.wake()
	return nil
}

func (s *store) record(name string, state pb.Phase_State, message string) {
	// Protobuf refuses to send text that is not UTF-8.
	message = fmt.Sprintf("%.*s", longestMessage, strings.ToValidUTF8(message, "\uFFFD"))
	s.mu.Lock()
	defer s.mu.Unlock()
	phase := s.require(name)
	if phase.State == state && phase.Message == message {
		return
	}
	if phase.State != state {
		stamp(phase, state)
	}
	phase.State, phase.Message = state, message
	status := healthpb.HealthCheckResponse_NOT_SERVING
	if state == pb.Phase_STATE_DONE {
		status = healthpb.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus(name, status)
	s.state.Version++
	s.wake()
}

// read takes the receipt for the version seen, and returns the phases once they differ from it.
func (s *store) read(ctx context.Context, seen uint64) *pb.GetPhasesResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noReader = false
	if seen <= s.state.Version && seen > s.received {
		s.received = seen
		s.wake()
	}
	s.await(ctx, func() bool { return s.state.Version != seen })
	return proto.Clone(s.state).(*pb.GetPhasesResponse)
}

func (s *store) flush(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version := s.state.Version; !s.noReader {
		s.noReader = s.await(ctx, func() bool { return s.received >= version }) != nil
	}
}

func (s *store) waitDone(ctx context.Context, names []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var wanted []*pb.Phase
	for _, name := range names {
		wanted = append(wanted, s.require(name))
	}
	notDone := func(phase *pb.Phase) bool { return phase.State != pb.Phase_STATE_DONE }
	return s.await(ctx, func() bool { return !slices.ContainsFunc(wanted, notDone) })
}

// await is called with the lock held, and lets go of it while it waits.
func (s *store) await(ctx context.Context, holds func() bool) error {
	for !holds() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return nil
}

func (s *store) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *store) find(name string) *pb.Phase {
	for _, phase := range s.state.Phases {
		if phase.Name == name {
			return phase
		}
	}
	return nil
}

func (s *store) require(name string) *pb.Phase {
	phase := s.find(name)
	if phase == nil {
		panic(fmt.Sprintf("%q is not a declared phase", name))
	}
	return phase
}

func stamp(phase *pb.Phase, state pb.Phase_State) {
	now := timestamppb.Now()
	phase.FinishedAt = nil
	if state == pb.Phase_STATE_PENDING {
		phase.StartedAt = nil
	} else if phase.State != pb.Phase_STATE_RUNNING {
		phase.StartedAt = now
	}
	if state == pb.Phase_STATE_DONE || state == pb.Phase_STATE_FAILED {
		phase.FinishedAt = now
	}
}
