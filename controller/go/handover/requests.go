package handover

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	leases "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Sidecars write the Lease too, so one conflict is usual.
const mostTries = 5

// read reads the Lease, unless it is already known at that resource version.
func (l *Lock) read(ctx context.Context, version string) error {
	return l.request(ctx, func(ctx context.Context) error {
		if version != "" && l.lease != nil && l.lease.ResourceVersion == version {
			return nil
		}
		lease, err := l.leases().Get(ctx, l.stock.LeaseMeta.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			lease, err = nil, nil
		}
		if err == nil {
			l.observe(lease, time.Time{})
		}
		return err
	})
}

// write sends what decide makes of the last reading. If that was outdated, it reads and asks again.
func (l *Lock) write(ctx context.Context, decide func(now time.Time) (record, error)) error {
	for tries := 1; ; tries++ {
		err := l.request(ctx, func(ctx context.Context) error { return l.send(ctx, decide) })
		outdated := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
		if !outdated || tries == mostTries {
			return err
		}
		if err := l.read(ctx, ""); err != nil {
			return err
		}
	}
}

func (l *Lock) send(ctx context.Context, decide func(now time.Time) (record, error)) error {
	now := time.Now()
	l.mu.Lock()
	wanted, err := decide(now)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	lease := l.lease.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.stock.LeaseMeta.Name}}
	}
	lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&wanted)
	lease.Labels = labels.Merge(lease.Labels, labelsOf(l.stock))
	if l.lease == nil {
		lease, err = l.leases().Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = l.leases().Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err == nil {
		l.observe(lease, now)
	}
	return err
}

// request waits its turn. A request that hangs leaves time for another before the renew deadline.
func (l *Lock) request(ctx context.Context, send func(context.Context) error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, max(l.timing.RenewDeadline/2, time.Second))
	defer cancel()
	return send(ctx)
}

// observe takes a reading, or the answer to the write that was sent at that time.
func (l *Lock) observe(lease *coordinationv1.Lease, sent time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.candidate.record.HolderIdentity
	if l.lease = lease; lease != nil {
		l.candidate.observe(lease, time.Now())
	}
	if !sent.IsZero() {
		l.renewedAt = sent
	}
	if holder := l.candidate.record.HolderIdentity; holder != before && holder != "" && l.onHolder != nil {
		go l.onHolder(holder)
	}
	close(l.changed)
	l.changed = make(chan struct{})
}

// follow reads the Lease whenever a watch says that it has changed. An event itself may be old.
func (l *Lock) follow(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	only := fields.OneTermEqualSelector("metadata.name", l.stock.LeaseMeta.Name).String()
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		// With no version the API server would first wait for its cache, for up to 3 s.
		events, err := l.leases().Watch(ctx, metav1.ListOptions{FieldSelector: only, ResourceVersion: "0"})
		if apierrors.IsForbidden(err) {
			cancel()
		}
		if err != nil {
			return
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if lease, ok := event.Object.(*coordinationv1.Lease); ok {
				_ = l.read(ctx, lease.ResourceVersion) // the elector's own requests report a failure
			}
		}
	}, l.timing.RetryPeriod)
}

func (l *Lock) leases() leases.LeaseInterface {
	return l.stock.Client.Leases(l.stock.LeaseMeta.Namespace)
}
