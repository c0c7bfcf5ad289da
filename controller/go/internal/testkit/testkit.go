//go:build go1.26

// Package testkit has the tests' waits, and a client that reads phases as the sidecar does.
package testkit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"truready.dev/truready/phases"
	pb "truready.dev/truready/phases/phasesv1"
)

const limit = 2 * time.Minute

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until look returns nil.
func Eventually(t *testing.T, look func() error) {
	t.Helper()
	for deadline := time.Now().Add(limit); look() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			Must(t, look())
		}
	}
}

// Receive waits for a value.
func Receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(limit):
		t.Fatal("nothing was received")
	}
	return value
}

// Never requires that no value comes for that long.
func Never[T any](t *testing.T, from <-chan T, watch time.Duration) {
	t.Helper()
	select {
	case value := <-from:
		t.Fatalf("received %v", value)
	case <-time.After(watch):
	}
}

// A Sidecar reads a reporter over gRPC.
type Sidecar struct {
	Detail pb.PhaseDetailClient
	health healthpb.HealthClient
	t      *testing.T
}

// Report starts a reporter that hardly lingers, and connects to it.
func Report(t *testing.T, names ...string) (*phases.Reporter, Sidecar) {
	report, err := phases.Options{Address: "127.0.0.1:0", Linger: time.Millisecond}.Start(names...)
	Must(t, err)
	t.Cleanup(report.Close)
	return report, Connect(t, report)
}

// Connect connects for the rest of the test.
func Connect(t *testing.T, report *phases.Reporter) Sidecar {
	target := report.Addr().String()
	if report.Addr().Network() == "unix" {
		target = "unix:" + target
	}
	connection, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()))
	Must(t, err)
	t.Cleanup(func() { connection.Close() })
	return Sidecar{pb.NewPhaseDetailClient(connection), healthpb.NewHealthClient(connection), t}
}

// Read returns every phase, and gives no receipt.
func (s Sidecar) Read() *pb.GetPhasesResponse {
	answer, err := s.Detail.GetPhases(s.t.Context(), &pb.GetPhasesRequest{})
	Must(s.t, err)
	return answer
}

// Await waits for a phase's state and part of its message, and for the health service to agree.
func (s Sidecar) Await(name string, state pb.Phase_State, message string) (found *pb.Phase) {
	s.t.Helper()
	Eventually(s.t, func() error {
		for _, phase := range s.Read().Phases {
			if phase.Name == name {
				found = phase
			}
		}
		health, err := s.health.Check(s.t.Context(), &healthpb.HealthCheckRequest{Service: name})
		Must(s.t, err)
		agrees := (health.Status == healthpb.HealthCheckResponse_SERVING) == (state == pb.Phase_STATE_DONE)
		if !agrees || found.GetState() != state || !strings.Contains(found.GetMessage(), message) {
			return fmt.Errorf("got %v and %v, want %v with %q", found, health, state, message)
		}
		return nil
	})
	return found
}
