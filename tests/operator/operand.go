package main

import (
	"context"
	"flag"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v2 "example.com/widget-operator/api/v2"
)

var operandImage = flag.String("operand-image", "", "Give each Widget with the label operand a Deployment of this image.")

// syncOperand returns whether the Widget's Deployment has rolled out, or it needs none.
//
// The Deployment has no pods, which would crowd the node. So with the image "slow" it is taken to
// be rolling for as long as any test lasts.
func (r *reconciler) syncOperand(ctx context.Context, widget *v2.Widget) (bool, error) {
	if *operandImage == "" || widget.Labels["operand"] == "" {
		return true, nil
	}
	labels := map[string]string{"widget": widget.Name}
	if *fault == "immutable" {
		labels["release"] = "new"
	}
	operand := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, operand, func() error {
		spec := &operand.Spec
		spec.Replicas, spec.Selector, spec.Template.Labels = new(int32), &metav1.LabelSelector{MatchLabels: labels}, labels
		if len(spec.Template.Spec.Containers) == 0 {
			spec.Template.Spec.Containers = []corev1.Container{{Name: "operand"}}
		}
		spec.Template.Spec.Containers[0].Image = *operandImage
		return controllerutil.SetControllerReference(widget, operand, r.Scheme())
	})
	return *operandImage != "slow", err
}
