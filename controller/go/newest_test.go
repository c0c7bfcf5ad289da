//go:build go1.26 && newest

package truready_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"

	"truready.dev/truready"
	"truready.dev/truready/internal/testkit"
)

// These use what controller-runtime 0.19 lacks. They run from tests/operator, with -tags=newest.

func TestWithWarmUpAStandbyKnows(t *testing.T) {
	space := newSpace(t)
	newOperator(t, space, nil).lead()
	warmUp := func(options *ctrl.Options) { options.Controller.EnableWarmup = new(true) }

	warm := newOperator(t, space, warmUp).start(&corev1.Secret{}, missing())
	cold := newOperator(t, space, nil).start(&corev1.Secret{}, missing())

	warm.Await(truready.PhaseCaches, failed, "Gadget (example.com/v1): no such kind; Secret (v1): forbidden")
	cold.Await(truready.PhaseCaches, done, "")
	cold.Await(truready.PhaseControllers, running, "does not lead")
}

func TestTheOptionsOwnHandlerAndLabelsAreKept(t *testing.T) {
	space, handled := newSpace(t), make(chan error, 99)
	o := newOperator(t, space, func(options *ctrl.Options) {
		options.LeaderElectionLabels = map[string]string{"team": "blue"}
		options.Cache.DefaultWatchErrorHandler = func(_ context.Context, _ *toolscache.Reflector, err error) { handled <- err }
	}).start(&corev1.Secret{})

	o.Await(truready.PhaseControllers, failed, "Secret (v1): forbidden")
	testkit.Receive(t, handled)
	if labels := space.Lease().Labels; labels["team"] != "blue" {
		t.Errorf("the labels are %v", labels)
	}
}
