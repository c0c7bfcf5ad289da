//go:build go1.26

package truready

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type stagedInformer struct{ synced, stopped bool }

func (i *stagedInformer) HasSynced() bool { return i.synced }
func (i *stagedInformer) IsStopped() bool { return i.stopped }

var widget = schema.GroupVersionKind{Group: "example.com", Version: "v2", Kind: "Widget"}

// A timeline is one phase, with the time passed in.
type timeline struct {
	*testing.T
	*informers
	progress
	now                time.Time
	elected, converted bool
}

func newTimeline(t *testing.T) *timeline {
	return &timeline{T: t, informers: newInformers(), now: time.Unix(1, 0)}
}

// after looks now and that many seconds later, and then requires the text. "<nil>" is done.
func (l *timeline) after(seconds time.Duration, want string) {
	l.Helper()
	look := func() error {
		return l.check(l.status(l.now, func(schema.GroupKind) bool { return l.converted }), l.elected, l.now)
	}
	_ = look()
	l.now = l.now.Add(seconds * time.Second)
	if got := fmt.Sprint(look()); !strings.Contains(got, want) {
		l.Fatalf("got %q, want %q", got, want)
	}
}

func TestALaterInformerDoesNotUndoAPhase(t *testing.T) {
	l, first := newTimeline(t), &stagedInformer{}
	l.add(widget, first, l.now)(errors.New("connection refused"))
	l.after(600, "not yet synced: Widget (example.com/v2): connection refused")
	first.synced = true
	l.after(0, "more informers may start")
	l.after(1, "<nil>")
	l.add(widget, &stagedInformer{}, l.now)
	l.after(600, "<nil>")
}

func TestOnlyAStandbyMayWatchNothing(t *testing.T) {
	l := newTimeline(t)
	l.add(widget, &stagedInformer{stopped: true}, l.now)
	l.after(1, "<nil>")
	l.elected = true
	l.after(3, "the leader watches nothing")

	warm := newTimeline(t)
	warm.mustWatch = true
	warm.after(600, "no informer has started")
}

func TestAKindThatIsNoLongerAskedForIsNotMissed(t *testing.T) {
	l := newTimeline(t)
	answer := l.ask(widget, l.now)
	l.after(1, "not yet synced: Widget")
	answer(&meta.NoKindMatchError{}, l.now)
	l.after(24, "Widget (example.com/v2): no such kind")
	l.after(1, "more informers may start")
	l.after(1, "<nil>")
}

func TestAKindThatNeedsThisManagersWebhookIsNotWaitedForLong(t *testing.T) {
	l := newTimeline(t)
	l.converted = true
	l.add(widget, &stagedInformer{}, l.now)
	l.after(4, "not yet synced")
	l.after(1, "more informers may start")
	l.after(1, "<nil>")
	l.ask(widget, l.now)(&meta.NoKindMatchError{}, l.now)
	l.after(1, "no such kind")
}
