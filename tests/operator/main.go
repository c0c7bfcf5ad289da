// A small operator for Widgets, put together as kubebuilder would. Flags make it a bad release.
package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "example.com/widget-operator/api/v1"
	v2 "example.com/widget-operator/api/v2"
)

var (
	group     = flag.String("api-group", "example.com", "The API group of Widgets.")
	namespace = flag.String("namespace", "default", "The one namespace to watch.")
	flagsFile = flag.String("flags-file", "", "A file with more flags, which is read once.")

	metricsAddress = flag.String("metrics-bind-address", ":8080", "Where to serve metrics, on plain HTTP.")
	probeAddress   = flag.String("health-probe-bind-address", ":8081", "Where to serve /healthz and /readyz.")
	certPath       = flag.String("webhook-cert-path", "", "The directory that holds tls.crt and tls.key.")
	validatePath   = flag.String("validate-path", "/validate", "Where to serve the validating webhook.")

	leaderElect   = flag.Bool("leader-elect", false, "Work only while holding the Lease.")
	leaseName     = flag.String("leader-election-id", "widget-operator", "The Lease's name.")
	leaseDuration = flag.Duration("leader-elect-lease-duration", 15*time.Second, "How long candidates wait for a renewal.")
	renewDeadline = flag.Duration("leader-elect-renew-deadline", 10*time.Second, "How long the leader tries to renew.")
	retryPeriod   = flag.Duration("leader-elect-retry-period", 2*time.Second, "The time between tries.")

	cacheSyncTimeout = flag.Duration("cache-sync-timeout", 2*time.Minute, "How long the leader waits for its watches.")
	warmUp           = flag.Bool("warm-up", false, "Start the controller's watches before the election.")

	queue       = flag.String("queue", "widget", "The name of the controller, and so of its queue.")
	secondQueue = flag.String("second-queue", "", "Add a controller of this name, which only looks at each Widget.")
	workers     = flag.Int("workers", 1, "How many Widgets are reconciled at once.")

	watchKind     = flag.String("watch-kind", "", "Also watch this kind of the core group, which the Role must let it list.")
	panicAsLeader = flag.Bool("panic-as-leader", false, "Panic on winning the election.")
)

func main() {
	flag.Parse()
	if *flagsFile != "" {
		text, err := os.ReadFile(*flagsFile)
		utilruntime.Must(err)
		utilruntime.Must(flag.CommandLine.Parse(strings.Fields(string(text))))
	}
	v1.FailsToConvert = *fault == "conversion"
	ctrl.SetLogger(zap.New())
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		ctrl.Log.Error(err, "problem running manager")
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	mgr, err := newManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:                 newScheme(),
		Cache:                  cache.Options{DefaultNamespaces: map[string]cache.Config{*namespace: {}}},
		Controller:             config.Controller{CacheSyncTimeout: *cacheSyncTimeout, EnableWarmup: warmUp},
		Metrics:                metrics.Options{BindAddress: *metricsAddress},
		HealthProbeBindAddress: *probeAddress,
		WebhookServer:          webhook.NewServer(webhook.Options{CertDir: *certPath}),
		LeaderElection:         *leaderElect,
		LeaderElectionID:       *leaseName,
		LeaseDuration:          leaseDuration,
		RenewDeadline:          renewDeadline,
		RetryPeriod:            retryPeriod,
	})
	if err != nil {
		return err
	}
	err = errors.Join(
		// An index starts its informer with the manager, which syncs it before it joins the election.
		mgr.GetFieldIndexer().IndexField(ctx, &v2.Widget{}, "spec.size", sizeOf),
		addController(mgr),
		// This serves /convert too.
		ctrl.NewWebhookManagedBy(mgr, &v2.Widget{}).
			WithValidator(validator{}).WithValidatorCustomPath(*validatePath).Complete(),
		mgr.AddHealthzCheck("healthz", healthz.Ping),
		mgr.AddReadyzCheck("readyz", healthz.Ping),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(appsv1.AddToScheme(scheme))
	stored := schema.GroupVersion{Group: *group, Version: "v1"}
	watched := schema.GroupVersion{Group: *group, Version: "v2"}
	scheme.AddKnownTypes(stored, &v1.Widget{})
	scheme.AddKnownTypes(watched, &v2.Widget{}, &v2.WidgetList{})
	metav1.AddToGroupVersion(scheme, watched)
	return scheme
}

func sizeOf(widget client.Object) []string {
	return []string{strconv.Itoa(int(widget.(*v2.Widget).Spec.Size))}
}

// addController adds all that runs only in the leader.
func addController(mgr manager.Manager) error {
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	if *panicAsLeader {
		err := mgr.Add(manager.RunnableFunc(func(context.Context) error { panic("this release cannot lead") }))
		if err != nil {
			return err
		}
	}
	builder := ctrl.NewControllerManagedBy(mgr).For(&v2.Widget{})
	if *watchKind != "" {
		owned := &metav1.PartialObjectMetadata{}
		owned.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(*watchKind))
		builder = builder.Owns(owned)
	}
	if *operandImage != "" {
		builder = builder.Owns(&appsv1.Deployment{})
	}
	if *secondQueue != "" {
		idle := reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
		err := ctrl.NewControllerManagedBy(mgr).Named(*secondQueue).For(&v2.Widget{}).
			WithEventFilter(predicate.NewPredicateFuncs(isSeen)).Complete(idle)
		if err != nil {
			return err
		}
	}
	return builder.Named(*queue).WithEventFilter(predicate.NewPredicateFuncs(isSeen)).
		WithOptions(controller.Options{MaxConcurrentReconciles: *workers}).
		Complete(&reconciler{Client: mgr.GetClient(), live: mgr.GetAPIReader(), pod: pod, finalizer: *group + "/cleanup"})
}

func isSeen(object client.Object) bool {
	widget, isWidget := object.(*v2.Widget)
	return !isWidget || !hits("blind", widget)
}
