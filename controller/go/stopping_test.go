//go:build go1.26

package truready_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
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
	if isStock {
		space.User.Wrap(finishRequests)
	} else {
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

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// finishRequests lets no request be cancelled. As it stops, client-go 0.31 cancels a renewal that
// is under way. If the API server has taken that, the release conflicts, and is not tried again.
func finishRequests(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		return next.RoundTrip(request.WithContext(context.WithoutCancel(request.Context())))
	})
}

func TestTheLeaseIsReleasedThoughTheLastRenewalWasCancelled(t *testing.T) {
	space, taken := newSpace(t), make(chan struct{})
	var withholdAnswer atomic.Bool
	space.User.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if err != nil || request.Method != http.MethodPut || !withholdAnswer.Swap(false) {
				return response, err
			}
			response.Body.Close()
			close(taken)
			<-request.Context().Done()
			return nil, request.Context().Err()
		})
	})
	o := newOperator(t, space, func(options *ctrl.Options) { options.LeaderElectionReleaseOnCancel = true })
	ctx, signal := context.WithCancel(t.Context())
	defer signal()
	go func() { o.result <- o.Start(ctx) }()
	testkit.Receive(t, o.Elected())
	withholdAnswer.Store(true)
	testkit.Receive(t, taken)

	signal()

	testkit.Must(t, testkit.Receive(t, o.result))
	space.RequireHolder("")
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
