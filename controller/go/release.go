package truready

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// managerStopped releases the Lease for a handover, or as ReleaseOnCancel asks. Unlike the stock
// manager, it keeps the Lease if the manager has not waited for its runnables, or has given up.
func (m *managed) managerStopped(ctx context.Context, err error) {
	hasEnded := m.shutdownTimeout != 0 && !errors.Is(err, context.DeadlineExceeded)
	if hasEnded && (m.handsOver.Load() || m.releaseOnCancel) {
		m.release(ctx)
	}
}

// cacheStopped saves a handover the second or two in which the manager's servers stop.
//
// A manager stops its cache when the leader's runnables have all returned, or when it has waited
// for them as long as it may. A base context that ends stops the cache at once, and shows nothing.
func (m *managed) cacheStopped(ctx context.Context) {
	for _, base := range m.baseContexts {
		if base.Err() != nil {
			return
		}
	}
	if m.handsOver.Load() && m.shutdown.isWithin(m.shutdownTimeout) {
		m.release(ctx)
	}
}

// noteBaseContexts keeps each context that the manager asks for while it is made.
func (m *managed) noteBaseContexts(options *manager.Options) {
	if given := options.BaseContext; given != nil {
		options.BaseContext = func() context.Context {
			base := given()
			m.baseContexts = append(m.baseContexts, base)
			return base
		}
	}
}

func (m *managed) release(ctx context.Context) {
	if m.lock == nil {
		return
	}
	if err := m.lock.Release(context.WithoutCancel(ctx)); err != nil {
		m.GetLogger().Error(err, "The Lease is left to expire", "lock", m.lock.Describe())
	}
}

// shutdownTimer is a runnable of the kind that a manager stops first.
type shutdownTimer struct{ began atomic.Pointer[time.Time] }

func (*shutdownTimer) NeedLeaderElection() bool { return false }

func (t *shutdownTimer) Start(ctx context.Context) error {
	<-ctx.Done()
	now := time.Now()
	t.began.Store(&now)
	return nil
}

// isWithin leaves a margin, since the manager's own clock starts a moment sooner.
func (t *shutdownTimer) isWithin(timeout time.Duration) bool {
	began := t.began.Load()
	return began != nil && (timeout < 0 || time.Since(*began) < timeout/2)
}
