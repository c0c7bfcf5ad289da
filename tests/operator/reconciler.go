package main

import (
	"context"
	"errors"
	"flag"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v2 "example.com/widget-operator/api/v2"
)

var (
	fault = flag.String("fault", "", "What this release gets wrong: fail, fail-half, terminal, panic, "+
		"blind, hot-loop, unready, immutable, webhook-panic, webhook-refuses, conversion, ignore, spoil, "+
		"exists, fail-beside-conflicts, churn, delete-operand or delete-widget. "+
		"These do no harm: conflicts, flaky and strict-create.")
	affects       = flag.String("affects", "", "The fault hits only these Widgets: two, all-but-two, or new.")
	cleanupTime   = flag.Duration("cleanup-time", 0, "How long a deletion takes.")
	keepFinalizer = flag.Bool("keep-finalizer", false, "Never remove the finalizer.")
	delay         = flag.Duration("delay", 0, "How long each reconcile takes.")
	edition       = flag.String("edition", "", "Take each Widget of another edition out of Ready, and repair it.")
	dependency    = flag.String("dependency", "", "Fail while there is no ConfigMap of this name.")
)

var started = time.Now()

// hits returns whether this release has that fault, for this Widget.
func hits(name string, widget *v2.Widget) bool {
	isOfTwo := widget.Spec.Size == 10 || widget.Spec.Size == 11
	chosen := map[string]bool{
		"": true, "two": isOfTwo, "all-but-two": !isOfTwo, "new": widget.CreationTimestamp.After(started),
	}
	return *fault == name && chosen[*affects]
}

// reconciler holds a finalizer on each Widget, signs each generation once, and says if it is Ready.
// A Widget's labels can make it a broken one, a slow one, another controller's, or one that owns a
// Deployment. status.go has the labels that change its status.
type reconciler struct {
	client.Client
	live      client.Reader
	pod       string
	finalizer string
	// tried holds the UID of each Widget that has had its one passing fault.
	tried sync.Map
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	widget := &v2.Widget{}
	err := r.Get(ctx, request.NamespacedName, widget)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if widget.Labels["other"] != "" || hits("ignore", widget) {
		return ctrl.Result{}, nil
	}
	if err := r.trouble(ctx, widget); err != nil {
		return ctrl.Result{}, err
	}
	switch err := client.IgnoreNotFound(r.sync(ctx, widget)); {
	case err != nil:
		return ctrl.Result{}, err
	case *fault == "hot-loop":
		return ctrl.Result{RequeueAfter: 500 * time.Millisecond}, nil
	case isTimed(widget), hits("churn", widget), !widget.DeletionTimestamp.IsZero() && *cleanupTime > 0:
		return ctrl.Result{RequeueAfter: 2 * time.Second}, nil
	}
	return ctrl.Result{}, nil
}

// trouble is all that can go wrong before the work begins.
func (r *reconciler) trouble(ctx context.Context, widget *v2.Widget) error {
	slow, _ := time.ParseDuration(widget.Labels["slow"])
	time.Sleep(*delay + slow)
	_, wasTried := r.tried.LoadOrStore(widget.UID, true)
	failure := errors.New("this Widget cannot be reconciled")
	switch {
	case widget.Labels["broken"] != "", *fault == "fail", *fault == "fail-half" && widget.Spec.Size%2 == 0:
		return failure
	case *fault == "flaky" && !wasTried && widget.Spec.Size%10 == 0:
		return failure
	case *fault == "conflicts" && !wasTried, *fault == "fail-beside-conflicts":
		stale := widget.DeepCopyObject().(*v2.Widget)
		stale.ResourceVersion = "1"
		if err := r.Status().Update(ctx, stale); *fault == "conflicts" {
			return err
		}
		return failure
	case *fault == "exists":
		return r.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: "dependency"}})
	case *fault == "terminal":
		return reconcile.TerminalError(failure)
	case *fault == "panic":
		panic("this release cannot reconcile")
	case *dependency != "":
		key := client.ObjectKey{Namespace: widget.Namespace, Name: *dependency}
		if r.live.Get(ctx, key, &corev1.ConfigMap{}) != nil {
			return errors.New("the dependency is down")
		}
	}
	return nil
}

func (r *reconciler) sync(ctx context.Context, widget *v2.Widget) error {
	if !widget.DeletionTimestamp.IsZero() {
		isCleaning := time.Since(widget.DeletionTimestamp.Time) < *cleanupTime
		if *keepFinalizer || isCleaning || !controllerutil.RemoveFinalizer(widget, r.finalizer) {
			return nil
		}
		return r.Update(ctx, widget)
	}
	if controllerutil.AddFinalizer(widget, r.finalizer) {
		return r.Update(ctx, widget) // whose watch event brings the Widget back here
	}
	if hits("delete-widget", widget) {
		return r.Delete(ctx, widget)
	}
	isUp, err := r.syncOperand(ctx, widget)
	if err = errors.Join(err, r.syncConfig(ctx, widget)); err != nil {
		return err
	}
	if !setStatus(widget, isUp, r.pod) {
		return nil
	}
	return r.Status().Update(ctx, widget)
}
