//go:build go1.26

package phases_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"truready.dev/truready/internal/testkit"
	"truready.dev/truready/phases"
	pb "truready.dev/truready/phases/phasesv1"
)

func TestAPhaseIsDoneOnlyAfterItsWork(t *testing.T) {
	report, sidecar := testkit.Report(t, "config")
	sidecar.Await("config", pb.Phase_STATE_PENDING, "")

	testkit.Must(t, report.Run("config", func() error {
		report.Note("config", "reading")
		sidecar.Await("config", pb.Phase_STATE_RUNNING, "reading")
		return nil
	}))

	done := sidecar.Await("config", pb.Phase_STATE_DONE, "")
	if !done.FinishedAt.AsTime().After(done.StartedAt.AsTime()) {
		t.Errorf("the times are wrong: %v", done)
	}
	testkit.Must(t, report.Wait(t.Context(), "config"))
}

func TestAFailureIsReported(t *testing.T) {
	for message, work := range map[string]func() error{
		"no such file":      func() error { return errors.New("no such file") },
		"panic: bad plugin": func() error { panic("bad plugin") },
		"not \uFFFD text":   func() error { return errors.New("not \xff text") },
		"ééé":               func() error { return errors.New(strings.Repeat("é", 5<<20)) },
	} {
		report, sidecar := testkit.Report(t, "config")
		if report.Run("config", work) == nil {
			t.Errorf("%s: no error was returned", message)
		}
		sidecar.Await("config", pb.Phase_STATE_FAILED, message)
	}
}

func TestDuringIsDoneOnlyWhileItsWorkRuns(t *testing.T) {
	report, sidecar := testkit.Report(t, "workers")
	for _, end := range []error{nil, context.Canceled} {
		err := report.During("workers", func() error {
			sidecar.Await("workers", pb.Phase_STATE_DONE, "")
			return end
		})
		if !errors.Is(err, end) {
			t.Errorf("got %v, want %v", err, end)
		}
		sidecar.Await("workers", pb.Phase_STATE_PENDING, "")
	}
}

func TestAFailingPhaseWaitsForTheReceipt(t *testing.T) {
	report, err := phases.Options{Address: "127.0.0.1:0", Linger: time.Hour}.Start("config")
	testkit.Must(t, err)
	defer report.Close()
	sidecar := testkit.Connect(t, report)
	returned := make(chan error)
	go func() { returned <- report.Run("config", func() error { return errors.New("bad") }) }()

	sidecar.Await("config", pb.Phase_STATE_FAILED, "bad")
	testkit.Never(t, returned, 200*time.Millisecond)
	go sidecar.Detail.GetPhases(t.Context(), &pb.GetPhasesRequest{SeenVersion: sidecar.Read().Version})
	testkit.Receive(t, returned)
}

func TestAConditionFallsBack(t *testing.T) {
	report, err := phases.Options{Address: "127.0.0.1:0", StallAfter: time.Second}.Start("config")
	testkit.Must(t, err)
	defer report.Close()
	sidecar := testkit.Connect(t, report)
	var holds atomic.Value
	holds.Store(func() error { return nil })
	report.Condition("config", func() error { return holds.Load().(func() error)() })
	sidecar.Await("config", pb.Phase_STATE_DONE, "")

	resume := make(chan error)
	for _, step := range []struct {
		holds   func() error
		state   pb.Phase_State
		message string
	}{
		{func() error { return errors.New("invalid") }, pb.Phase_STATE_FAILED, "invalid"},
		{func() error { return phases.Waiting("for %d", 3) }, pb.Phase_STATE_RUNNING, "for 3"},
		{func() error { panic("oh") }, pb.Phase_STATE_FAILED, "panic: oh"},
		{func() error { return <-resume }, pb.Phase_STATE_FAILED, "has not answered"},
	} {
		holds.Store(step.holds)
		sidecar.Await("config", step.state, step.message)
	}
	close(resume)
	sidecar.Await("config", pb.Phase_STATE_DONE, "")
}

func TestMistakesAreRefused(t *testing.T) {
	report, _ := testkit.Report(t, "config")
	for _, names := range [][]string{{""}, {"config"}, {"a", "a"}} {
		if report.Declare(names...) == nil {
			t.Errorf("%q was accepted", names)
		}
	}
	if _, err := (phases.Options{Address: report.Addr().String()}).Start("config"); err == nil {
		t.Error("an address was shared")
	}
	defer func() {
		if recover() == nil {
			t.Error("an undeclared phase was accepted")
		}
	}()
	report.Done("a")
}

func TestOnlyADeadProcessesSocketIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	t.Setenv("TRUREADY_CONTROLLER", "unix://"+path)
	old, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	testkit.Must(t, err)
	if _, err := phases.Start("config"); err == nil {
		t.Fatal("a live socket was replaced")
	}
	old.SetUnlinkOnClose(false)
	old.Close()

	report, err := phases.Start("config")
	testkit.Must(t, err)
	defer report.Close()
	testkit.Connect(t, report).Await("config", pb.Phase_STATE_PENDING, "")
}
