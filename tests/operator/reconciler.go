package main

import (
	"context"
	"errors"
	"flag"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v2 "example.com/widget-operator/api/v2"
)

var (
	fault = flag.String("fault", "", "What this release gets wrong: fail, fail-half, terminal, panic, "+
		"blind, hot-loop, unready, immutable, webhook-panic, webhook-refuses or conversion. "+
		"These do no harm: conflicts, flaky and strict-create.")
	keepFinalizer = flag.Bool("keep-finalizer", false, "Never remove the finalizer.")
	delay         = flag.Duration("delay", 0, "How long each reconcile takes.")
	edition       = flag.String("edition", "", "Take each Widget of another edition out of Ready, and repair it.")
	dependency    = flag.String("dependency", "", "Fail while there is no ConfigMap of this name.")
)

// reconciler holds a finalizer on each Widget, signs each generation once, and says if it is Ready.
// A Widget's labels can make it a broken one, a slow one, or one that owns a Deployment.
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
	if err := r.trouble(ctx, widget); err != nil {
		return ctrl.Result{}, err
	}
	if err := client.IgnoreNotFound(r.sync(ctx, widget)); err != nil || *fault != "hot-loop" {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: 500 * time.Millisecond}, nil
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
	case *fault == "conflicts" && !wasTried:
		stale := widget.DeepCopyObject().(*v2.Widget)
		stale.ResourceVersion = "1"
		return r.Status().Update(ctx, stale)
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
		if *keepFinalizer || !controllerutil.RemoveFinalizer(widget, r.finalizer) {
			return nil
		}
		return r.Update(ctx, widget)
	}
	if controllerutil.AddFinalizer(widget, r.finalizer) {
		return r.Update(ctx, widget) // whose watch event brings the Widget back here
	}
	isUp, err := r.syncOperand(ctx, widget)
	if err != nil {
		return err
	}
	status := &widget.Status
	isRepaired := status.Edition == *edition || status.ObservedGeneration == 0
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Unusable"}
	if isUp && isRepaired && *fault != "unready" {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Reconciled"
	}
	hasChanged := meta.SetStatusCondition(&status.Conditions, ready) || status.Edition != *edition
	status.Edition = *edition
	if status.ObservedGeneration != widget.Generation {
		status.ObservedGeneration, status.ReconciledBy, hasChanged = widget.Generation, r.pod, true
	}
	if !hasChanged {
		return nil
	}
	return r.Status().Update(ctx, widget)
}
