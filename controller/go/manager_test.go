//go:build go1.26

package truready_test

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"truready.dev/truready"
	"truready.dev/truready/internal/testkit"
	"truready.dev/truready/internal/testkit/cluster"
	pb "truready.dev/truready/phases/phasesv1"
)

const running, done, failed = pb.Phase_STATE_RUNNING, pb.Phase_STATE_DONE, pb.Phase_STATE_FAILED

type operator struct {
	manager.Manager
	testkit.Sidecar
	t      *testing.T
	result chan error
}

// portless stands for a webhook server that answers, and needs no port and no certificate.
type portless struct{ webhook.Server }

func (portless) Start(ctx context.Context) error { <-ctx.Done(); return nil }
func (portless) StartedChecker() healthz.Checker { return healthz.Ping }

func newSpace(t *testing.T) *cluster.Space {
	space := cluster.New(t)
	space.Grant("coordination.k8s.io", "leases", "get", "watch", "create", "update")
	return space
}

// No test lasts as long as the Lease, or as the wait for a cache.
func usualOptions(space *cluster.Space) ctrl.Options {
	return ctrl.Options{
		Cache:          cache.Options{DefaultNamespaces: map[string]cache.Config{space.Name: {}}},
		Controller:     config.Controller{SkipNameValidation: new(true), CacheSyncTimeout: time.Hour},
		Metrics:        metrics.Options{BindAddress: "0"},
		WebhookServer:  portless{webhook.NewServer(webhook.Options{})},
		LeaderElection: true, LeaderElectionID: cluster.LeaseName, LeaderElectionNamespace: space.Name,
		LeaseDuration: new(time.Hour), RenewDeadline: new(time.Minute), RetryPeriod: new(200 * time.Millisecond),
	}
}

func newOperator(t *testing.T, space *cluster.Space, change func(*ctrl.Options), more ...truready.Option) *operator {
	options := usualOptions(space)
	if change != nil {
		change(&options)
	}
	report, sidecar := testkit.Report(t)
	mgr, err := truready.NewManager(space.User, options, append(more, truready.WithPhases(report))...)
	testkit.Must(t, err)
	return &operator{Manager: mgr, Sidecar: sidecar, t: t, result: make(chan error, 1)}
}

func (o *operator) start(kinds ...client.Object) *operator {
	nothing := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
	for _, kind := range kinds {
		testkit.Must(o.t, ctrl.NewControllerManagedBy(o.Manager).For(kind).Complete(nothing))
	}
	go func() { o.result <- o.Start(o.t.Context()) }()
	return o
}

// lead starts it with work, and waits until it leads.
func (o *operator) lead() (asked, mayEnd chan struct{}) {
	asked, mayEnd = addWork(o.t, o.Manager)
	testkit.Receive(o.t, o.start().Elected())
	return asked, mayEnd
}

// addWork adds a leader's work, which ends only when the test closes mayEnd.
func addWork(t *testing.T, mgr manager.Manager) (asked, mayEnd chan struct{}) {
	asked, mayEnd = make(chan struct{}), make(chan struct{})
	testkit.Must(t, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		close(asked)
		<-mayEnd
		return nil
	})))
	return asked, mayEnd
}

func missing() client.Object {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Gadget"}}
}

func TestACacheThatCannotSyncSaysWhichKindAndWhy(t *testing.T) {
	space := newSpace(t)
	o := newOperator(t, space, nil).start(&corev1.Secret{})

	o.Await(truready.PhaseControllers, failed, "Secret (v1): forbidden")

	space.Grant("", "secrets", "list", "watch")
	o.Await(truready.PhaseControllers, done, "")
	o.Await(truready.PhaseCaches, done, "")
	o.Await(truready.PhaseWebhook, running, "has no webhook")
}

func TestALeaderThatWatchesNothingFails(t *testing.T) {
	o := newOperator(t, newSpace(t), nil).start()
	o.Await(truready.PhaseControllers, failed, "the leader watches nothing")
}

func TestAnIndexOfAMissingKindIsReportedBeforeTheStart(t *testing.T) {
	o := newOperator(t, newSpace(t), nil)
	if o.GetFieldIndexer().IndexField(t.Context(), missing(), "size", func(client.Object) []string { return nil }) == nil {
		t.Error("no error was returned")
	}
	o.Await(truready.PhaseCaches, failed, "Gadget (example.com/v1): no such kind")
}

func TestAWebhookServerThatCannotStartSaysWhy(t *testing.T) {
	o := newOperator(t, newSpace(t), func(options *ctrl.Options) {
		options.WebhookServer = webhook.NewServer(webhook.Options{CertDir: t.TempDir()})
	})
	o.GetWebhookServer()
	o.start().Await(truready.PhaseWebhook, failed, "tls.crt")
}

func TestALeaderDrainsStopsAndOnlyThenReleases(t *testing.T) {
	space := newSpace(t)
	o := newOperator(t, space, nil, truready.WithDrain(3*time.Second))
	o.GetWebhookServer()
	asked, mayEnd := o.lead()
	o.Await(truready.PhaseWebhook, done, "")
	reserved := time.Now()

	space.Hold("next", "another")

	o.Await(truready.PhaseWebhook, running, "draining")
	testkit.Receive(t, asked)
	if drained := time.Since(reserved); drained < 3*time.Second {
		t.Errorf("it stopped after %v", drained)
	}
	o.Await(truready.PhaseCaches, running, "is stopping")
	space.AwaitRenewals()
	close(mayEnd)
	testkit.Must(t, testkit.Receive(t, o.result))
	space.RequireHolder("")
}

func TestALeaderStaysIfTheHandoverIsWithdrawn(t *testing.T) {
	space := newSpace(t)
	o := newOperator(t, space, nil, truready.WithDrain(10*time.Second))
	o.GetWebhookServer()
	asked, _ := o.lead()
	space.Hold("next", "another")
	o.Await(truready.PhaseWebhook, running, "draining")

	space.Hold("next", "")

	o.Await(truready.PhaseWebhook, done, "")
	testkit.Never(t, asked, time.Second)
}

func TestWorkThatMayNotHaveEndedKeepsTheLease(t *testing.T) {
	for timeout, want := range map[time.Duration]error{0: nil, time.Second: context.DeadlineExceeded} {
		t.Run(timeout.String(), func(t *testing.T) {
			space := newSpace(t)
			o := newOperator(t, space, func(options *ctrl.Options) { options.GracefulShutdownTimeout = &timeout })
			o.lead()
			holder := *space.Lease().Spec.HolderIdentity

			space.Hold("next", "another")

			if err := testkit.Receive(t, o.result); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			for range 10 { // the manager goes on stopping in the background
				space.RequireHolder(holder)
				testkit.Never(t, o.result, 100*time.Millisecond)
			}
		})
	}
}
