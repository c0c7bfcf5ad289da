package handover

import (
	"context"
	"errors"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

// Run takes the place of leaderelection.RunOrDie, and likewise serves one term.
//
// When a handover asks for the Lease, or ctx ends, it cancels the context of OnStartedLeading. Once
// that has returned, it releases the Lease, calls OnStoppedLeading and returns nil. Call it again
// to stay a candidate. If the Lease is lost, OnStoppedLeading is called at once, and Run returns
// [ErrLost] when the work has ended.
//
// OnStartedLeading must not return before its work has ended. If it returns unasked, the work is
// taken to go on elsewhere. The Lease is then never released, but left to expire.
func Run(ctx context.Context, config leaderelection.LeaderElectionConfig) error {
	stock, ok := config.Lock.(*resourcelock.LeaseLock)
	work := config.Callbacks.OnStartedLeading
	if !ok || isCoordinated(config) || work == nil {
		return errors.New("a handover needs a LeaseLock, OnStartedLeading, and no coordinated election")
	}
	lock := NewLock(stock, Timing{config.LeaseDuration, config.RenewDeadline, config.RetryPeriod})
	lock.onHolder, config.Callbacks.OnNewLeader = config.Callbacks.OnNewLeader, nil
	won := make(chan context.Context, 1)
	config.Callbacks.OnStartedLeading = func(term context.Context) { won <- term }
	config.Lock, config.ReleaseOnCancel = lock, false
	elector, err := leaderelection.NewLeaderElector(config)
	if err != nil {
		return err
	}
	if config.WatchDog != nil {
		config.WatchDog.SetLeaderElection(elector)
	}

	// The elector outlasts ctx, to renew while the work ends.
	electing, stopElecting := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() { defer close(stopped); elector.Run(electing) }()
	defer func() { stopElecting(); <-stopped }()

	select {
	case <-ctx.Done():
	case term := <-won:
		ended := lead(ctx, term, lock, work)
		if term.Err() != nil {
			return ErrLost
		}
		if !ended {
			return nil
		}
	}
	if err := lock.Release(electing); err != nil {
		klog.FromContext(ctx).Error(err, "The Lease is left to expire", "lock", lock.Describe())
	}
	return nil
}

// lead runs the work until it must stop, and says whether it is known to have ended.
func lead(ctx, term context.Context, lock *Lock, work func(context.Context)) bool {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		if lock.AwaitExclusion(term) == nil {
			klog.FromContext(ctx).Info("Handing the Lease over", "lock", lock.Describe())
		}
	}()
	work(ctx)
	asked := ctx.Err() != nil
	<-ctx.Done()
	return asked
}
