package truready

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"truready.dev/truready/handover"
)

// noEvents stands in until there is a manager.
type noEvents struct{ recorder.Provider }

func (noEvents) GetEventRecorderFor(string) record.EventRecorder { return nil }

// replaceLock puts a handover's lock in place of the one that the options describe, and returns that.
func (m *managed) replaceLock(config *rest.Config, options *manager.Options) (*resourcelock.LeaseLock, error) {
	if !options.LeaderElection {
		return nil, nil
	}
	given := options.LeaderElectionResourceLockInterface
	if given == nil {
		var err error
		// A RenewDeadline would give the client a timeout, which cuts watches. The lock has its own.
		config = rest.CopyConfig(cmp.Or(options.LeaderElectionConfig, config))
		described := leaderelection.Options{
			LeaderElection:             true,
			LeaderElectionResourceLock: options.LeaderElectionResourceLock,
			LeaderElectionID:           options.LeaderElectionID,
			LeaderElectionNamespace:    options.LeaderElectionNamespace,
		}
		copyLeaseLabels(options, &described)
		if given, err = leaderelection.NewResourceLock(config, noEvents{}, described); err != nil {
			return nil, err
		}
	}
	stock, ok := given.(*resourcelock.LeaseLock)
	if !ok {
		return nil, fmt.Errorf("a handover needs a *resourcelock.LeaseLock, not a %T", given)
	}
	timing := handover.Timing{
		LeaseDuration: ptr.Deref(options.LeaseDuration, 15*time.Second),
		RenewDeadline: ptr.Deref(options.RenewDeadline, 10*time.Second),
		RetryPeriod:   ptr.Deref(options.RetryPeriod, 2*time.Second),
	}
	options.LeaseDuration, options.RenewDeadline = &timing.LeaseDuration, &timing.RenewDeadline
	options.RetryPeriod = &timing.RetryPeriod
	m.lock = handover.NewLock(stock, timing)
	options.LeaderElectionResourceLockInterface, options.LeaderElectionReleaseOnCancel = m.lock, false
	return stock, nil
}

// awaitHandover returns true once the leader has drained for a handover, and false when ctx ends.
func (m *managed) awaitHandover(ctx context.Context) bool {
	if m.lock == nil {
		<-ctx.Done()
		return false
	}
	log := m.GetLogger().WithName("truready").WithValues("lock", m.lock.Describe())
	for m.lock.AwaitExclusion(ctx) == nil {
		// A barred leader may not renew, so it has no time to drain.
		if _, barred := m.lock.Exclusion(); !barred && m.hasWebhooks.Load() && m.drain > 0 {
			log.Info("Draining the webhook server for a handover", "for", m.drain)
			m.webhooks.draining.Store(true)
			m.report.Note(PhaseWebhook, drainingNote)
			select {
			case <-time.After(m.drain):
			case <-ctx.Done():
			}
		}
		if excluded, _ := m.lock.Exclusion(); excluded {
			log.Info("Stopping, to hand the Lease over")
			return true
		}
		log.Info("The handover has been withdrawn")
		m.webhooks.draining.Store(false)
	}
	return false
}
