// Package handover lets a client-go elector take part in truready's cooperative handover.
//
// Most programs need only [Run], in place of leaderelection.RunOrDie. A controller-runtime
// manager gets the same from the package truready. The protocol is in docs/formats.md.
package handover

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// ErrLost says that a term ended because the Lease could not be renewed.
var ErrLost = errors.New("leader election lost")

var (
	errMayNotLead = errors.New("the Lease is held by another, reserved for another, or barred to this pod")
	errReleased   = errors.New("the Lease has been released")
)

// Timing is the three periods of the elector that uses a [Lock].
type Timing struct {
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// A Lock is a resource lock that obeys a handover's reservation and bars. It serves one term.
//
// A lock cannot stop its elector's work. So whoever uses one directly must call
// [Lock.AwaitExclusion] as leader, stop the work, and then call [Lock.Release].
type Lock struct {
	stock    *resourcelock.LeaseLock
	timing   Timing
	onHolder func(identity string)
	// Held through each request, so that no reading can replace a newer one.
	turn chan struct{}

	mu        sync.Mutex
	candidate candidate
	lease     *coordinationv1.Lease // as last seen; nil while there is none
	renewedAt time.Time             // when the last good claim was sent; zero before the term
	released  bool
	changed   chan struct{} // closed and replaced at each reading
}

var _ resourcelock.Interface = (*Lock)(nil)

// NewLock returns a lock for the stock lock's Lease, with its client, identity and labels. It
// needs get, create and update. With watch it hands over at once, and not within a retry period.
func NewLock(stock *resourcelock.LeaseLock, timing Timing) *Lock {
	return &Lock{
		stock:     stock,
		timing:    timing,
		turn:      make(chan struct{}, 1),
		candidate: candidate{identity: stock.Identity(), duration: timing.LeaseDuration},
		changed:   make(chan struct{}),
	}
}

// Get is for the elector. Before the term it blocks until the Lease may be claimed, and then calls
// it vacant. An elector cannot be woken, so only thus does it take a released Lease at once.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.state().released {
		<-ctx.Done()
		return nil, nil, errReleased
	}
	if err := l.read(ctx, ""); err != nil {
		return nil, nil, err
	}
	state := l.state()
	if !state.inTerm {
		if err := l.awaitVacancy(ctx); err != nil {
			return nil, nil, err
		}
		state.record = record{}
	}
	raw, err := json.Marshal(state.record)
	return &state.record, raw, err
}

// Create is for the elector, and is the same as Update.
func (l *Lock) Create(ctx context.Context, wanted resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, wanted)
}

// Update is for the elector. It acquires or renews the Lease, with times of its own, since the
// elector's are from before Get.
func (l *Lock) Update(ctx context.Context, wanted resourcelock.LeaderElectionRecord) error {
	if wanted.HolderIdentity != l.Identity() {
		return errors.New("ReleaseOnCancel does not wait for the work to end: call Release instead")
	}
	for {
		err := l.write(ctx, l.claim)
		if !errors.Is(err, errMayNotLead) || l.state().inTerm {
			return err
		}
		if err := l.awaitVacancy(ctx); err != nil {
			return err
		}
	}
}

// AwaitExclusion blocks until this identity leads and a handover asks it to stop, or ctx ends.
func (l *Lock) AwaitExclusion(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	follow := sync.OnceFunc(func() { go l.follow(ctx) })
	for {
		state := l.state()
		if state.inTerm {
			if state.excluded {
				return nil
			}
			follow()
		}
		select {
		case <-state.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Exclusion says whether this identity may not lead, and whether it may not even renew.
func (l *Lock) Exclusion() (excluded, barred bool) {
	state := l.state()
	return state.excluded, state.barred
}

// Release gives the Lease up, if this identity holds it. Call it only once the work has ended.
// The lock never claims the Lease again.
func (l *Lock) Release(ctx context.Context) error {
	l.mu.Lock()
	l.released = true
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, l.timing.RenewDeadline)
	defer cancel()
	err := l.write(ctx, func(now time.Time) (record, error) {
		if l.renewedAt.IsZero() || !l.candidate.named() {
			return record{}, errReleased
		}
		// The elector may have given up, and then nobody has waited for the work.
		if now.Sub(l.renewedAt) >= l.timing.RenewDeadline {
			return record{}, ErrLost
		}
		return l.candidate.release(now), nil
	})
	if errors.Is(err, errReleased) {
		return nil
	}
	return err
}

// RecordEvent is for the elector.
func (l *Lock) RecordEvent(text string) {
	l.mu.Lock()
	subject := l.lease.DeepCopy()
	l.mu.Unlock()
	if recorder := l.stock.LockConfig.EventRecorder; recorder != nil && subject != nil {
		subject.SetGroupVersionKind(coordinationv1.SchemeGroupVersion.WithKind("Lease"))
		recorder.Eventf(subject, corev1.EventTypeNormal, "LeaderElection", "%s %s", l.Identity(), text)
	}
}

// Identity returns the name under which this lock holds the Lease.
func (l *Lock) Identity() string { return l.stock.Identity() }

// Describe returns the Lease's namespace and name.
func (l *Lock) Describe() string { return l.stock.Describe() }

// claim is called with mu held.
func (l *Lock) claim(now time.Time) (record, error) {
	renewing := !l.renewedAt.IsZero() && l.candidate.mayRenew(now)
	switch {
	case l.released:
		return record{}, errReleased
	case !renewing && l.candidate.wait(now) > 0:
		return record{}, errMayNotLead
	}
	return l.candidate.claim(now, l.lease == nil), nil
}

func (l *Lock) awaitVacancy(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	follow := sync.OnceFunc(func() { go l.follow(ctx) })
	for {
		state := l.state()
		if state.wait <= 0 {
			return nil
		}
		follow()
		select {
		case <-state.changed:
		case <-time.After(min(state.wait, l.timing.RetryPeriod)):
			if err := l.read(ctx, ""); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// lockState is what a lock knows at one moment.
type lockState struct {
	record                             record
	wait                               time.Duration
	inTerm, released, excluded, barred bool
	changed                            <-chan struct{}
}

func (l *Lock) state() lockState {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	return lockState{
		record:   l.candidate.record,
		wait:     l.candidate.wait(now),
		inTerm:   !l.renewedAt.IsZero(),
		released: l.released,
		excluded: l.candidate.mustYield(now),
		barred:   l.candidate.holds.barred(l.Identity(), now) > 0,
		changed:  l.changed,
	}
}
