//go:build go1.26

package handover_test

import (
	"context"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"truready.dev/truready/handover"
	"truready.dev/truready/internal/testkit"
	"truready.dev/truready/internal/testkit/cluster"
)

// No test lasts for a lease duration, and none for a slow retry period.
var (
	quick = handover.Timing{LeaseDuration: time.Hour, RenewDeadline: time.Minute, RetryPeriod: 200 * time.Millisecond}
	slow  = handover.Timing{LeaseDuration: time.Hour, RenewDeadline: 30 * time.Minute, RetryPeriod: 10 * time.Minute}
)

// A pod's work ends only when the test closes mayEnd.
type pod struct {
	started, asked, mayEnd, stopped chan struct{}
	leaders                         chan string
	result                          chan error
	cancel                          func()
}

func newSpace(t *testing.T, more ...string) *cluster.Space {
	space := cluster.New(t)
	space.Grant("coordination.k8s.io", "leases", append(more, "get", "create", "update")...)
	return space
}

func electionConfig(space *cluster.Space, name string, timing handover.Timing) leaderelection.LeaderElectionConfig {
	return leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: space.Name, Name: cluster.LeaseName},
			Client:     kubernetes.NewForConfigOrDie(space.User).CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: name},
		},
		LeaseDuration: timing.LeaseDuration, RenewDeadline: timing.RenewDeadline, RetryPeriod: timing.RetryPeriod,
		ReleaseOnCancel: true,
		Callbacks:       leaderelection.LeaderCallbacks{OnStoppedLeading: func() {}},
	}
}

func start(t *testing.T, space *cluster.Space, name string, timing handover.Timing) *pod {
	ctx, cancel := context.WithCancel(t.Context())
	event := func() chan struct{} { return make(chan struct{}) }
	p := &pod{event(), event(), event(), event(), make(chan string, 9), make(chan error, 1), cancel}
	config := electionConfig(space, name, timing)
	config.Callbacks = leaderelection.LeaderCallbacks{
		OnStartedLeading: func(ctx context.Context) { close(p.started); <-ctx.Done(); close(p.asked); <-p.mayEnd },
		OnStoppedLeading: func() { close(p.stopped) },
		OnNewLeader:      func(identity string) { p.leaders <- identity },
	}
	go func() { p.result <- handover.Run(ctx, config) }()
	return p
}

func TestTheLeaseGoesToNextOnceTheWorkHasEnded(t *testing.T) {
	for name, setting := range map[string]struct {
		verbs  []string
		timing handover.Timing
	}{"by watching": {[]string{"watch"}, slow}, "by polling": {nil, quick}} {
		t.Run(name, func(t *testing.T) {
			space := newSpace(t, setting.verbs...)
			old := start(t, space, "old_1", setting.timing)
			testkit.Receive(t, old.started)
			standby, next := start(t, space, "standby_1", setting.timing), start(t, space, "new_1", setting.timing)
			if leader := testkit.Receive(t, standby.leaders); leader != "old_1" {
				t.Errorf("a standby was told of %q", leader)
			}

			space.Hold("next", "new")

			testkit.Receive(t, old.asked)
			testkit.Never(t, next.started, time.Second)
			close(old.mayEnd)
			testkit.Must(t, testkit.Receive(t, old.result))
			testkit.Receive(t, next.started)
			testkit.Never(t, standby.started, time.Second)
			lease := space.Lease()
			if lease.Annotations["truready.dev/next"] == "" ||
				*lease.Spec.LeaseTransitions != 1 {
				t.Errorf("the Lease is %v", lease)
			}
		})
	}
}

func TestALeaderRenewsWhileItsWorkEnds(t *testing.T) {
	space := newSpace(t, "watch")
	old := start(t, space, "old", quick)
	testkit.Receive(t, old.started)

	old.cancel()

	testkit.Receive(t, old.asked)
	space.Hold("next", "new")
	space.AwaitRenewals()
	close(old.mayEnd)
	testkit.Must(t, testkit.Receive(t, old.result))
	space.RequireHolder("")
}

func TestABarredLeaderWhoseWorkHangsLosesTheLeaseAndReleasesNothing(t *testing.T) {
	space, timing := newSpace(t, "watch"), quick
	timing.RenewDeadline = 8 * time.Second
	bad := start(t, space, "app-bad-1", timing)
	testkit.Receive(t, bad.started)

	space.Hold("barred", "app-bad-")

	testkit.Receive(t, bad.stopped)
	close(bad.mayEnd)
	if err := testkit.Receive(t, bad.result); !errors.Is(err, handover.ErrLost) {
		t.Errorf("got %v", err)
	}
	space.RequireHolder("app-bad-1")
}

func TestABarredPodLeavesAVacantLeaseUntilItsBarIsLifted(t *testing.T) {
	space := newSpace(t, "watch")
	first := start(t, space, "app-bad-1", slow)
	testkit.Receive(t, first.started)
	close(first.mayEnd)
	space.Hold("barred", "app-bad-")
	testkit.Must(t, testkit.Receive(t, first.result))

	second := start(t, space, "app-bad-2", slow)

	testkit.Never(t, second.started, time.Second)
	lifted := time.Now()
	space.Hold("barred", "")
	testkit.Receive(t, second.started)
	if acquired := space.Lease().Spec.AcquireTime.Time; acquired.Before(lifted) {
		t.Errorf("the record has the time %v, from before the wait", acquired)
	}
}

func TestWorkThatGoesOnElsewhereKeepsTheLease(t *testing.T) {
	space, started, result := newSpace(t, "watch"), make(chan struct{}), make(chan error)
	config := electionConfig(space, "old", quick)
	config.Callbacks.OnStartedLeading = func(context.Context) { close(started) }
	go func() { result <- handover.Run(t.Context(), config) }()
	testkit.Receive(t, started)
	space.AwaitRenewals()

	space.Hold("next", "new")

	testkit.Must(t, testkit.Receive(t, result))
	space.RequireHolder("old")
}

func TestTheLockRefusesReleaseOnCancel(t *testing.T) {
	space := newSpace(t, "watch")
	config := electionConfig(space, "old", quick)
	config.Lock = handover.NewLock(config.Lock.(*resourcelock.LeaseLock), quick)
	ctx, cancel := context.WithCancel(t.Context())
	config.Callbacks.OnStartedLeading = func(context.Context) { cancel() }

	leaderelection.RunOrDie(ctx, config)

	space.RequireHolder("old")
}
