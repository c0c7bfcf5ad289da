package handover

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type record = resourcelock.LeaderElectionRecord

// A candidate decides when one identity may write the Lease, and what. It has no I/O and no clock.
type candidate struct {
	identity string
	duration time.Duration

	record    record
	changedAt time.Time
	holds     holds
}

// observe takes a reading. A deleted Lease is none: its holder works on until its term runs out.
func (c *candidate) observe(lease *coordinationv1.Lease, now time.Time) {
	read := *resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if !equality.Semantic.DeepEqual(read, c.record) {
		c.record, c.changedAt = read, now
	}
	c.holds.observe(lease.Annotations, now)
}

func (c *candidate) named() bool { return c.record.HolderIdentity == c.identity }

func (c *candidate) mustYield(now time.Time) bool { return c.holds.excluded(c.identity, now) > 0 }

// mayRenew is true for a leader that must yield, too, while its work ends, unless it is barred.
func (c *candidate) mayRenew(now time.Time) bool {
	return c.named() && c.holds.barred(c.identity, now) == 0
}

// wait returns how long it is until the Lease may be claimed, if nothing changes meanwhile.
func (c *candidate) wait(now time.Time) time.Duration {
	excluded := c.holds.excluded(c.identity, now)
	if c.named() || c.record.HolderIdentity == "" {
		return excluded
	}
	duration := c.duration
	if c.record.LeaseDurationSeconds != 0 {
		duration = time.Duration(c.record.LeaseDurationSeconds) * time.Second
	}
	return max(excluded, c.changedAt.Add(duration).Sub(now))
}

// claim returns the record that acquires or renews the Lease.
func (c *candidate) claim(now time.Time, creating bool) record {
	claim := record{
		HolderIdentity:       c.identity,
		LeaseDurationSeconds: int(c.duration / time.Second),
		AcquireTime:          metav1.NewTime(now),
		RenewTime:            metav1.NewTime(now),
	}
	if c.named() {
		claim.AcquireTime, claim.LeaderTransitions = c.record.AcquireTime, c.record.LeaderTransitions
	} else if !creating {
		claim.LeaderTransitions = c.record.LeaderTransitions + 1
	}
	return claim
}

func (c *candidate) release(now time.Time) record {
	return record{
		LeaseDurationSeconds: 1,
		AcquireTime:          metav1.NewTime(now),
		RenewTime:            metav1.NewTime(now),
		LeaderTransitions:    c.record.LeaderTransitions,
	}
}
