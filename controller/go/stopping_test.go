//go:build go1.26

package truready_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"truready.dev/truready"
	"truready.dev/truready/internal/testkit"
)

// Each way of stopping, beside the stock manager. Neither releases while its work goes on.
func TestTheLeaseIsReleasedWhenTheStockManagerReleasesIt(t *testing.T) {
	for _, way := range []string{"a signal", "a signal that is the base context too", "a runnable fails"} {
		for _, release := range []bool{true, false} {
			for _, isStock := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s/ReleaseOnCancel=%v/stock=%v", way, release, isStock), func(t *testing.T) {
					stopOneWay(t, way, release, isStock)
				})
			}
		}
	}
}

func stopOneWay(t *testing.T, way string, release, isStock bool) {
	space := newSpace(t)
	ctx, signal := context.WithCancel(t.Context())
	defer signal()
	options := usualOptions(space)
	options.LeaderElectionReleaseOnCancel = release
	if way == "a signal that is the base context too" {
		options.BaseContext = func() context.Context { return ctx }
	}
	newManager := ctrl.NewManager
	if !isStock {
		report, _ := testkit.Report(t)
		newManager = func(config *rest.Config, options ctrl.Options) (manager.Manager, error) {
			return truready.NewManager(config, options, truready.WithPhases(report))
		}
	}
	mgr, err := newManager(space.User, options)
	testkit.Must(t, err)
	asked, mayEnd := addWork(t, mgr)
	failure, result := make(chan error, 1), make(chan error)
	testkit.Must(t, mgr.Add(manager.RunnableFunc(func(ctx context.Context) (err error) {
		select {
		case err = <-failure:
		case <-ctx.Done():
		}
		return err
	})))
	go func() { result <- mgr.Start(ctx) }()
	testkit.Receive(t, mgr.Elected())
	holder := *space.Lease().Spec.HolderIdentity

	var want error
	if way == "a runnable fails" {
		want = errors.New("it has failed")
		failure <- want
	} else {
		signal()
	}

	testkit.Receive(t, asked)
	space.AwaitRenewals()
	space.RequireHolder(holder)
	close(mayEnd)
	if err := testkit.Receive(t, result); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
	if now := ptr.Deref(space.Lease().Spec.HolderIdentity, ""); (now == "") != release {
		t.Errorf("the holder is %q", now)
	}
}

func TestASignalInAHandoverReleasesNothingBeforeTheWorkHasEnded(t *testing.T) {
	space := newSpace(t)
	base, signal := context.WithCancel(t.Context())
	defer signal()
	o := newOperator(t, space, func(options *ctrl.Options) {
		options.BaseContext = func() context.Context { return base }
	})
	asked, mayEnd := o.lead()
	space.Hold("next", "another")
	testkit.Receive(t, asked)

	signal()

	space.AwaitRenewals()
	close(mayEnd)
	testkit.Must(t, testkit.Receive(t, o.result))
	space.RequireHolder("")
}
